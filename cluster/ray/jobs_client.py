"""Ray's client of the Jobs API has no time limit, and gives up at a proxy's first error."""

import time
from typing import Any

import requests
from ray.job_submission import JobSubmissionClient

ANSWER_SECONDS = 15
PATIENCE_SECONDS = 60
_PASSING_STATUSES = {429, 502, 503, 504}


class PatientClient(JobSubmissionClient):
    def __init__(self, address: str) -> None:
        self._patience = ANSWER_SECONDS  # a wrong address is refused soon
        super().__init__(address)
        self._patience = PATIENCE_SECONDS

    def _do_request(self, method: str, endpoint: str, **options: Any) -> requests.Response:
        deadline, pause = time.monotonic() + self._patience, 0.1
        while True:
            try:
                response = super()._do_request(method, endpoint, timeout=ANSWER_SECONDS, **options)
                if response.status_code in _PASSING_STATUSES:
                    response.raise_for_status()
                return response
            except requests.RequestException:
                if time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(2 * pause, 5.0)

    def submit_once(self, job_id: str, **job: Any) -> None:
        try:
            self.submit_job(submission_id=job_id, **job)
        except RuntimeError:
            # If only the answer to an earlier try was lost, Ray has the job, and refuses its id.
            if not self._do_request("GET", f"/api/jobs/{job_id}").ok:
                raise

    def live_nodes(self) -> list[dict[str, Any]]:
        query = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "ALIVE", "limit": 10_000}
        response = self._do_request("GET", "/api/v0/nodes", params=query)
        response.raise_for_status()
        return response.json()["data"]["result"]["result"]
