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

from tests.support import ADMIN, ENSEMBLE, FRAUD, GAUSSIAN, ROOT, LocalStore, wait_for

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PODMAN = ["podman", "--runtime", "runc"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_kubernetes_manifests_fit_their_schemas_and_require_an_api_key():
    documents = [
        d for path in ROOT.glob("deploy/**/*.yaml") for d in yaml.safe_load_all(path.read_text())
    ]
    for document in documents:
        kubernetes_validate.validate(document, "1.33", strict=True)
    (pod,) = [d["spec"]["template"]["spec"] for d in documents if d["kind"] == "Deployment"]
    (key,) = [e for e in pod["containers"][0]["env"] if e["name"] == "FRAUDSCORE_API_KEY"]
    assert "optional" not in key["valueFrom"]["secretKeyRef"]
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


def test_the_image_scores_and_swaps_as_compose_would_run_it(used_checkout, need, serve, request):
    need(shutil.which("podman"), "podman")
    base = need(os.environ.get("IMAGE_BASE"), "a base image named by IMAGE_BASE, as .ci/run makes")
    name = f"fraudscore-test-{uuid.uuid4().hex[:8]}"

    def podman(*arguments):
        return subprocess.run(
            [*PODMAN, *arguments], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    build = [
        "build",
        "--format=docker",
        "--pull=never",
        "--network=host",
        "--layers=false",
        "--tag",
        name,
    ]
    podman(
        *build,
        f"--volume={CERTIFICATES}:{CERTIFICATES}:ro",
        f"--build-arg=BASE={base}",
        used_checkout,
    )
    request.addfinalizer(lambda: podman("rmi", "--force", name))

    store = LocalStore(used_checkout / "models")
    own = store.live_event().version
    os.chown(store.directory, 1234, 1234)
    run = [
        "run",
        "--rm",
        "--pull=never",
        "--network=host",
        "--no-healthcheck",
        "--read-only",
        "--cap-drop=all",
    ]
    run += [
        "--ulimit=nofile=4096:4096",
        "--ulimit=nproc=4096:4096",
        f"--volume={store.directory}:/models",
    ]
    access = COMPOSE["store-access"]
    added = [f"--cap-add={capability}" for capability in access["cap_add"]]
    podman(
        *run,
        *added,
        f"--user={access['user']}",
        f"--entrypoint={json.dumps(access['entrypoint'])}",
        name,
    )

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
