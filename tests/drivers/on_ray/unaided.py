"""Usage, under the guard only: python -m tests.drivers.on_ray.unaided HOME

Undoes the guard's variables, imports Ray before Drivetrain, and leaves a batch open. It prints what
Ray was given and where it listens. It prevents and reports all that would try an outside address.
"""

import json
import os
import sys
from pathlib import Path

NAMES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_USAGE_STATS_ENABLED", "TF_FORCE_GPU_ALLOW_GROWTH"
prevented = []


def prevent(what):
    prevented.append(what)
    raise RuntimeError(f"Prevented {what}.")


def check_launch(event, arguments):
    if event != "subprocess.Popen":
        return
    _, command, _, variables = arguments
    programs = {Path(str(word)).name for word in command}
    if "dashboard.py" in programs:
        prevent("the server that asks for the cloud provider")
    if programs & {"gcs_server", "raylet"} and variables.get(NAMES[0]) != "0":
        prevent("a process that would look for a routable address")


def chosen(variables):
    return {name: variables[name] for name in ("HOME", *NAMES) if name in variables}


def main(home):
    if not os.environ.get("DRIVETRAIN_LOOPBACK_ONLY"):
        sys.exit("Run this under tools/loopback_only.")
    for name in *NAMES, "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH":
        os.environ.pop(name, None)
    os.environ["HOME"] = home
    sys.addaudithook(check_launch)

    import ray  # isort: skip
    import psutil  # Ray brings it.
    from ray._private import services
    from ray._private.accelerators import tpu
    from ray._private.authentication.authentication_utils import is_token_auth_enabled

    from drivetrain.drivers.ray_driver import RayBatch
    from tests.fakes import batch_lasting

    services.node_ip_address_from_perspective = lambda *_: prevent("routing to a public address")
    tpu.TPUAcceleratorManager.get_current_node_num_accelerators = lambda: 1
    tpu._get_tpu_metadata = lambda key: prevent("a question about the TPU")

    def load(rows, seed):
        Path(home, "actor.json").write_text(json.dumps(chosen(os.environ)))
        return batch_lasting(2)

    env = RayBatch(load, 1, num_actors=1)
    (raylet,) = [child for child in psutil.Process().children() if child.name() == "raylet"]
    report = {
        "listening": [x.laddr.ip for x in psutil.net_connections() if x.status == "LISTEN"],
        "has_authentication": ray.is_initialized() and is_token_auth_enabled(),
        "prevented": prevented,
        "raylet": chosen(raylet.environ()),
        "learner": chosen(os.environ),
        "actor": json.loads(Path(home, "actor.json").read_text()),
    }
    print(json.dumps(report))
    return env


if __name__ == "__main__":
    left_open = main(sys.argv[1])
