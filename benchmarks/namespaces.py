"""Hosts on one Linux machine: network namespaces on a bridge, with no route to anywhere else. It needs root."""

import asyncio
import contextlib
import os
import shlex
import socket
import subprocess
import sys

from tests.cluster.local_cluster import kill_tree

SOL_PACKET, PACKET_VNET_HDR, ALL_PROTOCOLS = 263, 15, 3


class Network:
    def __init__(self, prefix, hosts):
        self.prefix, self.processes = prefix, []
        self.addresses = {host: f"10.77.0.{index + 1}" for index, host in enumerate(hosts)}

    @contextlib.contextmanager
    def built(self):
        with contextlib.ExitStack() as stack:
            for name in ("switch", *self.addresses):
                subprocess.run(["ip", "netns", "add", self.prefix + name], check=True)
                stack.callback(self._remove, name)
                self.ip(name, "link set lo up")
            self.ip("switch", "link add bridge0 up type bridge")
            self.ip("switch", "link add spare up master bridge0 type veth peer name relay")
            self.ip("switch", "link set relay up")
            for host, address in self.addresses.items():
                peer = f"peer name eth0 netns {self.prefix}{host}"
                self.ip("switch", f"link add name {host}0 up master bridge0 type veth {peer}")
                self.ip(host, f"address add {address}/24 dev eth0")
                self.ip(host, "link set eth0 up")
            yield self

    def kill_all(self, name):
        """Whatever is in one of these namespaces was started here."""
        listed = subprocess.run(["ip", "netns", "pids", self.prefix + name], capture_output=True, text=True)
        for pid in listed.stdout.split():
            kill_tree(int(pid))

    def _remove(self, name):
        self.kill_all(name)
        subprocess.run(["ip", "netns", "delete", self.prefix + name])

    def ip(self, host, command):
        subprocess.run(["ip", "-n", self.prefix + host, *command.split()], check=True)

    def start(self, host, command, private_folder=None, **options):
        """Under the host's own name. No other host sees what it puts in `private_folder`."""
        steps = [f"hostname {host}"]
        if private_folder:
            steps.append(f"mount -t tmpfs none {shlex.quote(str(private_folder))}")
        script = " && ".join([*steps, f"exec {shlex.join(map(str, command))}"])
        inside = [
            "ip",
            "netns",
            "exec",
            self.prefix + host,
            "unshare",
            "--uts",
            "--mount",
            "sh",
            "-c",
            script,
        ]
        return subprocess.Popen(inside, **options)

    @contextlib.contextmanager
    def cut_off(self, host):
        """Its packets vanish, as they do when a switch fails. The host still sees its link as up."""
        self.ip("switch", f"link set {host}0 nomaster")
        try:
            yield
        finally:
            self.ip("switch", f"link set {host}0 master bridge0")

    @contextlib.contextmanager
    def delayed(self, host, seconds):
        """Each way. A process relays the frames, since not every kernel has netem."""
        command = [sys.executable, "-m", "benchmarks.namespaces", f"{host}0", "relay", seconds]
        with self.start("switch", command, stdout=subprocess.PIPE, cwd=os.getcwd()) as relay:
            relay.stdout.readline()
            try:
                with self.cut_off(host):
                    yield
            finally:
                relay.kill()


async def relay_frames(first, second, seconds):
    loop, ends = asyncio.get_running_loop(), []
    for device in (first, second):
        ends.append(end := socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)))
        end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)  # passes on which checksums are still to be filled in
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**24)
        end.bind((device, 0))

    def pass_on(source, target):
        frame, (_, _, kind, *_) = source.recvfrom(2**17)
        if kind != socket.PACKET_OUTGOING:
            loop.call_later(seconds, target.send, frame)

    for source, target in (ends, ends[::-1]):
        loop.add_reader(source, pass_on, source, target)
    print("Relaying.", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(relay_frames(*sys.argv[1:3], float(sys.argv[3])))
