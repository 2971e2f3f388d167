import copy
import importlib.metadata
import shutil
from pathlib import Path

import pytest
import yaml

OVERLAYS = ["base", "cpu-only", "s3", "cpu-only-on-s3"]
STRICT = ["--dry-run=server", "--validate=strict", "-f", "-"]


@pytest.fixture(scope="module")
def built(kubectl, tmp_path_factory):
    """Each overlay's resources, by kind."""
    root = shutil.copytree(Path(__file__).parents[1], tmp_path_factory.mktemp("built") / "k8s")
    (root / "base/tokens.env").write_text("auth_token=first\ndashboard_token=second\n")
    (root / "s3/s3.env").write_text("AWS_ACCESS_KEY_ID=key\nAWS_SECRET_ACCESS_KEY=secret\n")
    both = shutil.copytree(root / "cpu-only", root / "cpu-only-on-s3") / "kustomization.yaml"
    both.write_text(both.read_text().replace("- ../base", "- ../s3"))
    overlays = {}
    for name in OVERLAYS:
        output = kubectl("kustomize", root / name)
        assert output.returncode == 0, output.stderr
        overlays[name] = list(yaml.safe_load_all(output.stdout))
    kubectl("apply", "-f", "-", documents=[only(overlays["base"], "Namespace")]).check_returncode()
    return overlays


def only(documents, kind):
    (document,) = (document for document in documents if document["kind"] == kind)
    return document


def pod_specs(documents):
    cluster = only(documents, "RayCluster")["spec"]
    templates = [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    templates.append(only(documents, "RayJob")["spec"]["submitterPodTemplate"])
    templates.append(only(documents, "Deployment")["spec"]["template"])
    return [template["spec"] for template in templates]


def as_pods(specs):
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"pod-{index}"}, "spec": spec}
        for index, spec in enumerate(specs)
    ]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_resource_passes_a_strict_dry_run(kubectl, built, overlay):
    result = kubectl("apply", *STRICT, documents=built[overlay])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("(server dry run)") == len(built[overlay])


@pytest.mark.parametrize(
    ("kind", "field"),
    [("RayCluster", "enableInTreeAutoscaling"), ("RayJob", "entrypoint"), ("Deployment", "replicas")],
)
def test_a_misspelt_field_fails_it(kubectl, built, kind, field):
    document = copy.deepcopy(only(built["base"], kind))
    document["spec"][field + "x"] = document["spec"].pop(field)
    result = kubectl("apply", *STRICT, documents=[document])
    assert result.returncode != 0
    assert f'unknown field "spec.{field}x"' in result.stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_pod_is_admitted_under_the_restricted_security_standard(kubectl, built, overlay):
    result = kubectl("create", "-n", "selfplay", *STRICT, documents=as_pods(pod_specs(built[overlay])))
    assert (result.returncode, result.stderr) == (0, "")


def test_a_pod_that_may_run_as_root_is_not(kubectl, built):
    spec = {**pod_specs(built["base"])[0], "securityContext": {}}
    assert "runAsNonRoot" in kubectl("create", "-n", "selfplay", *STRICT, documents=as_pods([spec])).stderr


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_what_the_server_does_not_check(built, overlay):
    documents = built[overlay]
    names = {document["metadata"]["name"] for document in documents}
    assert {document["metadata"].get("namespace") for document in documents} == {"selfplay", None}
    for spec in pod_specs(documents):
        assert {volume["persistentVolumeClaim"]["claimName"] for volume in spec.get("volumes", [])} <= names
        for container in spec["containers"]:
            image = "selfplay" if "nvidia.com/gpu" in container["resources"]["limits"] else "selfplay-cpu"
            assert container["image"] == f"{image}:{importlib.metadata.version('selfplay')}"
            assert {ref["name"] for source in container["envFrom"] for ref in source.values()} <= names
            assert all(
                {"cpu", "memory"} <= set(container["resources"][key]) for key in ("requests", "limits")
            )
    cluster = only(documents, "RayCluster")["spec"]
    assert cluster["rayVersion"] == importlib.metadata.version("ray")
    assert cluster["authOptions"]["secretName"] in names
    assert all(group["minReplicas"] <= group["maxReplicas"] for group in cluster["workerGroupSpecs"])

    settings = only(documents, "ConfigMap")["data"]
    has_gpus = "nvidia.com/gpu" in str(cluster)
    assert has_gpus == (settings["SELFPLAY_LEARNER_DEVICE"] == "cuda") == ("cpu-only" not in overlay)
    assert (
        settings["SELFPLAY_STORAGE"].startswith("s3://")
        == ("selfplay-runs" not in names)
        == ("s3" in overlay)
    )
