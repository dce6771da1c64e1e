"""The Compose files, `make up`, and the sidecar with no more than the container can see."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.kit.boards import REPO
from tests.kit.home import COMMAND, Sidecar, eventually, free_port
from tests.kit.sessions import Session, now
from tests.kit.stack import Stack, compose_services, copy_of_repo, program, settles


@pytest.fixture
def clone(tmp_path):
    return copy_of_repo(tmp_path / "clone")


def make_up(home, clone, *arguments, docker=None):
    """`docker` is the shell script of a stand-in for that command."""
    command = [sys.executable, "-m", "scripts.stack_up", "--no-start", "--directory", clone]
    # Without the machine's own Docker, whose volumes would change the answer.
    env = home.env | {"PATH": f"{home.path / 'bin'}:{os.path.dirname(COMMAND)}"}
    if docker:
        home.write("bin/docker", f"#!/bin/sh\n{docker}").chmod(0o755)
    return subprocess.run([*command, *arguments], cwd=REPO, env=env, capture_output=True, text=True)


def binds(service):
    return [mount for mount in service.get("volumes", ()) if mount["type"] == "bind"]


@pytest.mark.parametrize("overrides", [(), ("host",), ("team",), ("team", "remote-write")])
def test_compose_accepts_the_file_and_each_override(clone, overrides):
    env = {"STACK_GATEWAY_SECRETS": "/secrets", "STACK_REMOTE_WRITE_URL": "http://store/write"}
    services = compose_services(clone, *overrides, HOME="/home/user", **env)
    running = {name for name, service in services.items() if service.get("scale") != 0}

    assert ("sidecar" in running) == (not overrides)
    for name in running:
        service = services[name]
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        assert service.get("depends_on", {}).keys() <= running, name
        assert ("build" in service) == (service.get("pull_policy") == "build"), name
        check = " ".join(service.get("healthcheck", {}).get("test", ()))
        assert ("wget" in check) == ("wget -Y off" in check), name
        if service.get("restart") == "unless-stopped":
            assert {"collector", "prometheus"} <= set(service["environment"]["NO_PROXY"].split(","))
        else:
            # `up --wait` fails for a service that ends, unless another waits for that.
            assert any(name in services[other].get("depends_on", {}) for other in running), name
        for mount in binds(service):
            shipped = os.path.relpath(mount["source"], clone)
            assert shipped.startswith("..") or (REPO / shipped).is_dir(), mount


def test_a_bare_start_mounts_only_the_sessions_folder_and_cannot_write_to_it(clone):
    services = compose_services(clone, HOME="/home/user")

    (mount,) = binds(services["sidecar"])
    assert mount["source"] == mount["target"] == "/home/user/.pi/agent/sessions"
    assert mount["read_only"]
    assert mount["bind"] == {"create_host_path": False}
    assert services["sidecar"]["user"] == "1000:1000"


def test_the_images_are_the_versions_that_these_tests_run(clone):
    services = compose_services(clone, HOME="/home/user")

    def required(server, module):
        text = (REPO / "tests/stack/servers" / server / "go.mod").read_text()
        return re.search(rf"{module} v\d\.(\d+)\.(\d+)", text).groups()

    minor, patch = required("prometheus", "prometheus/prometheus")
    assert services["prometheus"]["image"].endswith(f":v{minor[0]}.{minor[1:]}.{patch}")
    minor, patch = required("alertmanager", "prometheus/alertmanager")
    assert services["alertmanager"]["image"].endswith(f":v0.{minor}.{patch}")
    minor, patch = required("otelcol", "collector/otelcol")
    assert f":0.{minor}.{patch}" in (REPO / "collector-config/collector/Dockerfile").read_text()


def test_the_configuration_files_and_examples_are_valid():
    folder = REPO / "collector-config"
    examples = folder / "examples"
    checked = program(
        "promtool", "check", "config", folder / "prometheus.yml", examples / "prometheus.yml"
    )

    assert checked.count("rules found") == 3
    program("amtool", "check-config", folder / "alertmanager.yml")
    scrape = f"-promscrape.config={examples / 'victoriametrics.yml'}"
    program("victoria-metrics", "-dryRun", "-promscrape.config.strictParse", scrape)


def test_make_up_mounts_each_agents_sessions_and_never_their_keys(home, clone):
    home.session().run()
    Session(home.path / ".omp/agent/sessions/x").run()
    home.write(home.agent / "auth.json", "{}")
    home.env |= {"TZ": "Asia/Tokyo", "OTEL_PI_ROOTS": str(home.agent)}
    (clone / ".env").write_text("STACK_GRAFANA_PORT=3300\n")

    done = make_up(home, clone)

    assert "http://localhost:3300" in done.stdout, done.stderr
    assert f"not mounting {home.agent}: it holds an agent's API keys" in done.stderr
    services = compose_services(clone, HOME=str(home.path))
    mounted = {mount["source"] for mount in binds(services["sidecar"]) if mount["read_only"]}
    others = home.path / ".omp/agent/sessions", home.config.parent, home.state / "spool"
    assert mounted == {str(path) for path in (home.sessions, *others)}
    assert len(mounted) == len(binds(services["sidecar"]))
    assert services["sidecar"]["user"] == f"{os.getuid()}:{os.getgid()}"
    assert services["sidecar"]["environment"]["TZ"] == "Asia/Tokyo"
    assert services["sidecar"]["environment"]["OTEL_PI_HOST_LABEL"] == os.uname().nodename


def test_make_up_says_so_when_pi_has_never_run(home, clone):
    done = make_up(home, clone)

    assert done.returncode == 1
    assert "run Pi once" in done.stderr


def test_make_up_gives_grafana_a_password_once_and_keeps_it_private(home, clone):
    home.session().run()

    def password():
        printed = make_up(home, clone).stdout
        found = compose_services(clone, HOME=str(home.path))["grafana"]["environment"]
        assert found["GF_SECURITY_ADMIN_PASSWORD"] not in printed
        return found["GF_SECURITY_ADMIN_PASSWORD"]

    assert len(password()) >= 20
    assert password() == password()
    assert (clone / ".env").stat().st_mode & 0o777 == 0o600


def test_make_up_does_not_take_a_stopped_daemon_for_a_first_start(home, clone):
    home.session().run()

    done = make_up(home, clone, docker="echo 'Cannot connect to the Docker daemon' >&2; exit 1")

    assert (done.returncode, (clone / ".env").exists()) == (1, False)
    assert "Docker does not answer" in done.stderr
    make_up(home, clone, docker="echo otel-pi_metrics")
    assert 'OTEL_PI_HOST_LABEL="local"' in (clone / ".env").read_text()


@pytest.mark.parametrize("mode", ["container", "host"])
def test_make_up_fits_rootless_docker_selinux_and_a_private_clone(home, clone, mode):
    home.session().run()
    program("chmod", "-R", "go-rwx", clone)

    make_up(home, clone, "--mode", mode, docker="""echo '["name=selinux","name=rootless"]'""")

    services = compose_services(clone, HOME=str(home.path))
    assert services["prometheus"]["user"] == "0:0"
    for service in filter(binds, services.values()):
        assert set(service["security_opt"]) == {"no-new-privileges:true", "label=disable"}
        assert not [mount for mount in binds(service) if "selinux" in mount.get("bind", {})]
    needed = [
        *(clone / "grafana/provisioning").rglob("*"),
        *(clone / "grafana/dashboards").iterdir(),
    ]
    needed += [clone / "collector-config", clone / "collector-config/alertmanager.yml"]
    assert all(path.stat().st_mode & 0o004 for path in needed)
    assert clone.stat().st_mode & 0o077 == 0


def test_in_host_mode_the_printed_command_brings_the_hosts_history(home, tmp_path):
    home.session(at=now() - 40 * 86_400_000).run(cost=3)
    stack = Stack(tmp_path / "clone", "host", HOME=str(home.path))
    printed = make_up(home, stack.folder, "--mode", "host").stdout
    env = dict(re.findall(r"(OTEL_\w+)=(\S+)", stack.localised("collector", printed)))
    try:
        stack.start("prometheus", "collector")
        home.serve(**env)

        settles(lambda: stack.prometheus.value("sum(last_over_time(pi_day_cost_usd[1y]))"), 3)
        assert stack.prometheus.get("label/host/values") == [os.uname().nodename]
    finally:
        stack.close()


def contained(home, clone, *command):
    """The command in a mount namespace in which the home holds only the sidecar's mounts."""
    service = compose_services(clone, HOME=str(home.path))["sidecar"]
    root = clone / "root"
    script = [["mkdir", "-p", root], ["mount", "-t", "tmpfs", "none", root]]
    for mount in binds(service):
        target = root / mount["target"].removeprefix(f"{home.path}/").lstrip("/")
        make = ["touch"] if os.path.isfile(mount["source"]) else ["mkdir", "-p"]
        script += [["mkdir", "-p", target.parent], [*make, target]]
        script += [["mount", "--bind", "-r", mount["source"], target]]
    script += [["mount", "--rbind", root, home.path], ["cd", "/"]]
    env = {name: value for name, value in service["environment"].items() if "OTLP" not in name}
    env |= {"XDG_STATE_HOME": clone / "state", "XDG_CONFIG_HOME": home.path / "config"}
    unprivileged = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "env", "-i"]
    script += [["exec", *unprivileged, *(f"{k}={v}" for k, v in env.items()), COMMAND, *command]]
    lines = "\n".join(shlex.join(map(str, line)) for line in script)
    return ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec", lines]


def test_what_the_container_cannot_reach_is_marked_and_not_taken_for_zero(home, clone):
    repository = home.path / "code/shop"
    (repository / ".git").mkdir(parents=True)
    (repository / "api").mkdir()
    rates = {"input": 1000, "output": 1000, "cacheRead": 0, "cacheWrite": 0}
    private = {"id": "private", "cost": rates, "contextWindow": 50_000}
    home.write(home.agent / "models.json", {"providers": {"acme": {"models": [private]}}})
    parent = home.session(at=now() - 5000, cwd=str(repository / "api"))
    parent.prompt()
    child = Session(home.path / "tmp/children", at=parent.at + 1)
    child.run(cost=2)
    parent.reply(cost=1, calls=["subagent"])
    parent.result(details={"status": "started", "sessionFile": str(child.path)})
    parent.run(1000, cost=0, model="private")
    make_up(home, clone)

    def inside(*command):
        return program(*contained(home, clone, *command))

    on_the_host = home.json("report", "--by", "project")
    seen = json.loads(inside("report", "--by", "project", "--json"))
    assert (on_the_host["totals"]["cost_usd"], on_the_host["totals"]["lower_bound"]) == (4, False)
    assert (seen["totals"]["cost_usd"], seen["totals"]["lower_bound"]) == (1, True)
    assert (seen["totals"]["unpriced_calls"], seen["totals"]["incomplete_calls"]) == (1, 1)
    assert [row["id"] for row in seen["rows"]] == ["api"]
    assert "pi_context_window_tokens{" in home.run("metrics").stdout
    assert "pi_context_window_tokens{" not in inside("metrics")


def test_the_container_follows_a_config_file_that_is_a_link(home, clone):
    home.session().run(cost=1)
    home.session(cwd="/work/client").run(cost=2)
    home.config.parent.mkdir(parents=True)
    home.config.symlink_to(home.write("dotfiles/otel-pi.toml", 'exclude = ["client"]'))
    make_up(home, clone)

    report = subprocess.check_output(contained(home, clone, "report", "--json"))

    assert json.loads(report)["totals"]["cost_usd"] == 1


def test_the_container_counts_runs_that_pi_does_not_save(home, clone):
    home.session().run(cost=1)
    make_up(home, clone)
    home.session(home.state / "spool").run(cost=2)

    seen = json.loads(program(*contained(home, clone, "report", "--json")))

    assert seen["totals"]["cost_usd"] == home.totals()["cost_usd"] == 3


def test_a_folder_that_the_container_may_not_read_is_a_visible_error(home, clone):
    home.session().run(cost=1)
    locked = home.session(home.sessions / "locked")
    locked.run(cost=2)
    locked.path.parent.chmod(0)
    sidecar = Sidecar(home, (), free_port(), {})
    sidecar.command = contained(home, clone, "serve", "--port", sidecar.port)
    home.sidecars.append(sidecar)
    try:
        scrape = sidecar.start().reaches(1, "pi_sidecar_unreadable_paths")
        assert scrape.total("pi_cost_usd_total") == 1
        eventually(lambda: f"{locked.path.parent}: Permission denied" in sidecar.log)
    finally:
        locked.path.parent.chmod(0o700)
    sidecar.reaches(3, "pi_cost_usd_total")
