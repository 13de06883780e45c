import json
import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.support import ADMIN, ENSEMBLE, FRAUD, GAUSSIAN, ROOT, SAMPLE, LocalStore, wait_for

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PODMAN = ["podman", "--runtime", "runc"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_kubernetes_manifests_fit_their_schemas_and_require_a_key_and_a_store():
    documents = [
        d for path in ROOT.glob("deploy/**/*.yaml") for d in yaml.safe_load_all(path.read_text())
    ]
    for document in documents:
        kubernetes_validate.validate(document, "1.33", strict=True)
    (pod,) = [d["spec"]["template"]["spec"] for d in documents if d["kind"] == "Deployment"]
    secrets = {e["name"]: e["valueFrom"]["secretKeyRef"] for e in pod["containers"][0]["env"]}
    assert "optional" not in secrets["FRAUDSCORE_API_KEY"] | secrets["FRAUDSCORE_MODELS"]
    assert all("emptyDir" in volume for volume in pod["volumes"])
    assert pod["enableServiceLinks"] is False


def test_the_alert_rules_name_real_metrics(serve):
    server = serve(database="sqlite:///log.db", database_wait=20)
    server.post("/score/batch", json=[FRAUD | {"id": i} for i in range(500)])
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    names = {
        name for rule in group["rules"] for name in re.findall(r"fraudscore_(\w+)", rule["expr"])
    }
    assert names
    wait_for(lambda: all(server.metric(name) is not None for name in names))


def test_the_compose_file_is_valid_and_publishes_on_loopback_alone(need):
    compose = need(shutil.which("docker-compose"), "docker-compose")
    subprocess.run([compose, "config", "--quiet"], cwd=ROOT, check=True)
    assert [port for service in COMPOSE.values() for port in service.get("ports", [])] == [
        "127.0.0.1:8000:8000"
    ]


def podman(*arguments):
    command = [*PODMAN, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def build(used_checkout, need, request):
    """Builds a Compose service's image. Returns its name, and how Compose would run it."""
    need(shutil.which("podman"), "podman")
    base = need(os.environ.get("IMAGE_BASE"), "a base image named by IMAGE_BASE, as .ci/run makes")

    def image(**arguments):
        name = f"fraudscore-test-{uuid.uuid4().hex[:8]}"
        options = ["--format=docker", "--pull=never", "--network=host", "--layers=false"]
        options += [f"--volume={CERTIFICATES}:{CERTIFICATES}:ro", f"--tag={name}"]
        options += [f"--build-arg={k}={v}" for k, v in (arguments | {"BASE": base}).items()]
        podman("build", *options, used_checkout)
        request.addfinalizer(lambda: podman("rmi", "--force", name))

        os.chown(used_checkout / "models", 1234, 1234)
        run = ["run", "--rm", "--pull=never", "--network=host", "--no-healthcheck", "--read-only"]
        run += ["--cap-drop=all", "--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
        run += [f"--volume={used_checkout}/models:/models"]
        access = COMPOSE["store-access"]
        added = [f"--cap-add={capability}" for capability in access["cap_add"]]
        entrypoint = f"--entrypoint={json.dumps(access['entrypoint'])}"
        podman(*run, *added, f"--user={access['user']}", entrypoint, name)
        return name, run

    return image


def test_the_tools_image_trains_the_default_ensemble(build, used_checkout):
    name, run = build(**COMPOSE["tools"]["build"]["args"])
    run += [f"--env={key}={value}" for key, value in COMPOSE["tools"]["environment"].items()]
    run += [f"--volume={SAMPLE}:/payments.csv:ro"]
    podman(*run, name, "train", "/payments.csv", "--ensemble")
    entries = LocalStore(used_checkout / "models").overview().versions
    assert [e.method.name for e in entries if e.kind == "ensemble" and not e.pretrained] == [
        "guided"
    ]


def test_the_image_scores_and_swaps_as_compose_would_run_it(
    build, used_checkout, serve, s3, remote
):
    name, run = build()
    store = LocalStore(used_checkout / "models")
    own = store.live_event().version
    keys = [f"--env={key}={value}" for key, value in s3.variables.items()]
    shown = podman(*run, *keys, name, "models", "show", "--json", "--models", remote.location)
    assert json.loads(shown)["version"] == remote.pointer().live

    settings = COMPOSE["fraudscore"]["environment"] | {"FRAUDSCORE_HOST": "127.0.0.1"}
    settings = {key: re.sub(r"\$\{.*\}", "", value) for key, value in settings.items()}
    settings["FRAUDSCORE_ADMIN_TOKEN"] = "admin-secret"
    run += [
        f"--name={name}",
        "--volume=/data",
        *(f"--env={key}={value}" for key, value in settings.items()),
    ]
    server = serve(command=[*PODMAN, *run, name, "serve"], workers=1)

    def inside(*command):
        return podman("exec", f"--env=FRAUDSCORE_PORT={server.port}", name, *command)

    assert server.model["version"] == own
    store.promote(ENSEMBLE.name.split(".")[0], force=True)
    wait_for(lambda: server.model["kind"] == "ensemble", 90)
    answer = server.post("/score", json=FRAUD).json()
    assert (answer["label"], answer["logged"]) == (1, True)
    changed = server.post("/models/threshold", json={"block": 99}, headers=ADMIN).raise_for_status()
    assert store.live_event().version == changed.json()["version"]
    assert server.post("/score", json=FRAUD).json()["label"] == 0

    check = json.loads(podman("image", "inspect", name))[0]["Healthcheck"]["Test"]
    inside(*check[1:])
    assert inside("id", "-u") == "10001\n"
    files = [
        Path(line).name for line in inside("find", "/opt/fraudscore", "-maxdepth", "6").splitlines()
    ]
    assert {file for file in files if file.endswith(".safetensors")} == {
        GAUSSIAN.name,
        ENSEMBLE.name,
    }
    assert not {"lightgbm", "polars", "imblearn", "joblib", "matplotlib"} & set(files)
    server.stop()
