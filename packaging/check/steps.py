"""What an administrator does with the package, in order. `run` starts this inside the container."""

import html
import json
import os
import re
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from stand_ins import BOT_TOKEN, OWNER, Json, StandIns

T = TypeVar("T")
CONFIG = Path("/etc/operator/config.json")
MANUAL = Path("/usr/share/doc/operator/docs/install.md")
VARIABLES = Path("/etc/default/operator")
TOKEN_FILE = "/etc/credstore/operator.TELEGRAM_BOT_TOKEN"
PATIENCE_SECONDS = 120
FIRST_WORDS = "the first words of the conversation"

world = StandIns()


class CannotShow(Exception):
    """This host lacks what the step needs."""


def sh(command: str, status: int = 0) -> str:
    done = subprocess.run(command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert done.returncode == status, f"`{command}` exited {done.returncode}:\n{done.stdout}"
    return done.stdout.strip()


def unit(name: str) -> str:
    return sh(f"systemctl show operator --value --property={name}")


def until(what: str, found: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := found()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return value


def contains(text: str, *parts: str) -> None:
    for part in parts:
        assert part in text, f"no {part!r} in:\n{text}"


def configure(**sections: Json) -> None:
    base = {
        "model_list": [{"model": "llamacpp/stand-in", "api_base": f"{world.url}/v1"}],
        "channels": {"telegram": {"base_url": world.url, "allow_from": [OWNER["id"]], "streaming": False}},
        # The guard is off so that what stops a command is the sandbox.
        "tools": {"exec": {"enable_deny_patterns": False}},
    }
    CONFIG.write_text(json.dumps(base | sections))


def next_post(beginning: str) -> Json:
    return until(repr(beginning), lambda: next((post for post in world.posts if beginning in post["text"][:40]), None))


def ask(text: str, beginning: str) -> Json:
    world.posts.clear()
    world.say(text)
    return next_post(beginning)


def in_chat(command: str) -> str:
    return html.unescape(ask(f"run {command}", "result:")["text"])


def with_node(code: str) -> str:
    return in_chat(f"node -e '{code}'")


def cannot_read(path: str) -> None:
    """The path is encoded, or the workspace restriction would refuse it before the kernel could."""
    contains(with_node(f'fs.readFileSync(Buffer.from("{path.encode().hex()}", "hex"))'), "EACCES")


def example(heading: str) -> str:
    """The first shell example under a heading of the installed manual."""
    section = MANUAL.read_text().partition(f"# {heading}\n")[2]
    return section.split("```sh\n")[1].partition("```")[0]


def follow(heading: str) -> None:
    sh(f"set -e\n{example(heading)}")


def installs_and_starts_nothing() -> None:
    sh("dpkg --install /check/operator.deb")
    assert (unit("ActiveState"), unit("UnitFileState")) == ("inactive", "disabled")
    assert not sh("systemd-analyze verify --man=no operator.service operator-worker.service")


def onboarding_writes_the_services_config() -> None:
    sh("yes skip | operatorctl onboard")
    assert sh(f"stat --format='%U %a' {CONFIG}") == "operator-gateway 600"


def is_ready_only_once_connected() -> None:
    configure()
    Path(TOKEN_FILE).write_text(BOT_TOKEN)
    sh("systemctl enable --now --no-block operator")
    until("a second try to connect", lambda: world.refused_calls >= 2)
    assert unit("ActiveState") == "activating"
    world.chat_is_up = True
    until("readiness", lambda: unit("ActiveState") == "active")
    contains(unit("StatusText"), "telegram: connected")
    ask(FIRST_WORDS, "heard")


def answers_with_git_and_node_in_the_sandbox() -> None:
    commit = "git -c user.name=Check -c user.email=check@example.test commit -qm 'first commit'"
    contains(in_chat(f"git init -q && touch a && git add a && {commit} && git log --format=%s"), "first commit")
    hot_loop = "let sum = 0; for (let n = 0; n < 1e7; n++) sum += n; os.networkInterfaces(); console.log(sum)"
    contains(with_node(hot_loop), "49999995000000")
    contains(in_chat("chmod +x a && tar cf t a && tar xpf t && cp -p a b && stat -c 'mode %a' b"), "mode 700")
    cannot_read(str(CONFIG))
    cannot_read("/var/lib/operator/state/operator.db")
    cannot_read("/run/credentials/operator.service/TELEGRAM_BOT_TOKEN")
    cannot_read("/proc/kallsyms")


def hardening_takes_nothing_from_the_sandbox() -> None:
    def findings(operator: str) -> list[Json]:
        report = json.loads(sh(f"{operator} doctor --json 2>/dev/null || true"))
        return [finding for finding in report["findings"] if finding["check"] == "sandbox"]

    hardened, plain = findings("operatorctl"), findings("operator")
    assert [finding["status"] for finding in hardened + plain] == ["ok", "ok"], (hardened, plain)
    contains(hardened[0]["message"], "the unit's own /proc", plain[0]["message"].partition(": confines")[2])
    contains(sh("operatorctl status"), hardened[0]["message"].partition("; ")[2])


def operatorctl_reaches_the_service() -> None:
    contains(sh("operatorctl status"), "is ready", "telegram")
    contains(sh("operatorctl audit"), "git init")
    contains(sh("operatorctl config show"), "$CREDENTIALS_DIRECTORY/TELEGRAM_BOT_TOKEN")
    contains(sh("operatorctl doctor"), "landlock")
    sh("operatorctl backup '/var/tmp/${copy}.db' && test -s '/var/tmp/${copy}.db'")


def reloads_and_refuses_a_bad_reload() -> None:
    pid = unit("MainPID")
    configure(permissions={"rules": [{"tool": "exec", "args": {"command": "^date"}, "action": "deny"}]})
    sh("systemctl reload operator")
    refusal = in_chat("date +year-%Y")
    assert not re.search(r"year-\d", refusal), refusal
    CONFIG.write_text("{")
    sh("systemctl reload operator", status=1)
    contains(sh("journalctl --unit=operator --priority=err"), "the reload failed", "invalid JSON")
    assert not re.search(r"\dT\d\d:", sh("journalctl --unit=operator --output=cat"))
    assert in_chat("date +year-%Y") == refusal
    configure()
    sh("operatorctl reload")
    contains(in_chat("date +year-%Y"), "year-2")
    assert unit("MainPID") == pid


def variables_are_quoted_as_the_manual_says() -> None:
    template = VARIABLES.read_text()
    VARIABLES.write_text(example("Variables"))
    contains(sh("operatorctl config show"), r"\\bterraform\\s+destroy\\b")
    assert "backslash" not in sh("operatorctl config check")
    VARIABLES.write_text(example("Variables").replace("'", ""))
    contains(sh("operatorctl config check"), "backslash")
    VARIABLES.write_text(template)


def restores_a_backup_as_the_manual_says() -> None:
    sh("operatorctl backup /var/lib/operator/backup.db")
    ask("said after the backup", "heard")
    follow("Restoring a backup")
    ask("said after the restore", "heard")
    contains(json.dumps(world.last_prompt), FIRST_WORDS)
    assert "after the backup" not in json.dumps(world.last_prompt)


def watchdog_restarts_a_frozen_daemon() -> None:
    pid = unit("MainPID")
    os.kill(int(pid), signal.SIGSTOP)
    ask("sent while it is frozen", "heard")
    assert unit("MainPID") != pid and unit("NRestarts") == "1"
    contains(sh("journalctl --unit=operator"), "Watchdog timeout")


def bad_config_causes_no_restart_loop() -> None:
    configure(sandbox={"enabeld": True})
    sh("systemctl restart operator", status=1)
    attempt = unit("InvocationID")
    time.sleep(12)  # Over twice RestartSec.
    assert (unit("ActiveState"), unit("ExecMainStatus"), unit("InvocationID")) == ("failed", "78", attempt)
    contains(sh("journalctl --unit=operator"), "enabeld")
    configure()
    sh("systemctl start operator")


def upgrade_keeps_history_and_a_pending_approval() -> None:
    configure(permissions={"rules": [{"tool": "exec", "args": {"command": "^expr"}, "action": "ask"}]})
    sh("systemctl reload operator")
    prompt, pid = ask("run expr 123456 + 1", "Approval needed"), unit("MainPID")
    sh("dpkg-deb --raw-extract /check/operator.deb /check/next")
    sh("sed -i 's/^Version: .*/&+next/' /check/next/DEBIAN/control")
    sh("dpkg-deb -Znone --build /check/next && dpkg --install /check/next.deb")
    assert unit("ActiveState") == "active" and unit("MainPID") != pid
    world.approve(prompt)
    contains(next_post("result:")["text"], "123457")
    contains(json.dumps(world.last_prompt), FIRST_WORDS)


def outlives_a_command_that_exhausts_memory() -> None:
    sh("systemctl set-property --runtime operator MemoryMax=256M")
    limit = Path(f"/sys/fs/cgroup{unit('ControlGroup')}/memory.max")
    if not limit.exists():
        raise CannotShow("the container has no cgroup v2 memory controller")
    pid = unit("MainPID")
    # It stops by itself at 512 MiB, should the limit not hold.
    contains(with_node("Array.from({length: 32}, () => Buffer.alloc(16 << 20, 1))"), "137")
    contains(limit.with_name("memory.events").read_text(), "oom_kill 1")
    ask("still there?", "heard")
    assert unit("MainPID") == pid


def worker_runs_commands_without_the_gateways_secrets() -> None:
    sh("systemctl start operator-worker", status=1)
    follow("The worker")
    sh("systemctl reload operator-worker")
    contains(in_chat("git log --format=%s"), "first commit")
    result = in_chat("id -un && git init -q && node -p '6 * 7 * 1001'")
    contains(result, "operator-worker", "42042")
    contains(sh("operatorctl --worker audit"), "git init")
    assert os.listdir("/run/credentials/operator-worker.service") == ["WORKER_INTERNAL_TOKEN"]
    for path in (CONFIG, TOKEN_FILE, "/etc/default/operator", "/var/lib/operator"):
        sh(f"runuser -u operator-worker -- test -r {path}", status=1)


def user_unit_runs_a_bot_without_root() -> None:
    sh("systemctl stop operator operator-worker")
    sh("useradd --create-home owner && loginctl enable-linger owner")
    uid = sh("id -u owner")
    sh(f"systemctl start user@{uid}")
    home = Path("/home/owner")
    (home / ".operator").mkdir()
    (home / ".operator/config.json").write_text(CONFIG.read_text())
    (home / ".operator/environment").write_text(f"TELEGRAM_BOT_TOKEN={BOT_TOKEN}\n")
    # As the archive has it.
    sh(f"install -D -t {home}/systemd/user /usr/lib/systemd/user/operator.service")
    (home / "steps").write_text(example("As a user service"))
    sh(f"chown -R owner: {home}")
    as_owner = f"cd {home} && runuser -u owner -- env XDG_RUNTIME_DIR=/run/user/{uid}"
    sh(f"{as_owner} sh -e steps")
    contains(in_chat("id -un"), "owner")
    cannot_read(f"{home}/.operator/environment")
    contains(sh(f"{as_owner} operator status"), "is ready")
    sh(f"{as_owner} systemctl --user reload operator")
    sh(f"{as_owner} systemctl --user disable --now operator")
    sh("systemctl start operator")


def purge_stops_it_and_keeps_the_history() -> None:
    sh("dpkg --purge operator")
    assert unit("ActiveState") == "inactive" and not CONFIG.exists()
    assert not sh("find /etc/systemd -name 'operator*'")
    assert Path("/var/lib/operator/state/operator.db").exists()


def main() -> int:
    for step in (
        installs_and_starts_nothing,
        onboarding_writes_the_services_config,
        is_ready_only_once_connected,
        answers_with_git_and_node_in_the_sandbox,
        hardening_takes_nothing_from_the_sandbox,
        operatorctl_reaches_the_service,
        reloads_and_refuses_a_bad_reload,
        variables_are_quoted_as_the_manual_says,
        restores_a_backup_as_the_manual_says,
        watchdog_restarts_a_frozen_daemon,
        bad_config_causes_no_restart_loop,
        upgrade_keeps_history_and_a_pending_approval,
        outlives_a_command_that_exhausts_memory,
        worker_runs_commands_without_the_gateways_secrets,
        user_unit_runs_a_bot_without_root,
        purge_stops_it_and_keeps_the_history,
    ):
        title = step.__name__.replace("_", " ")
        try:
            step()
            print(f"ok         {title}")
        except CannotShow as reason:
            print(f"not shown  {title}: {reason}")
        except AssertionError:
            print(f"FAILED     {title}\n{traceback.format_exc()}\nThe bot's last posts: {[post['text'] for post in world.posts]}")
            print(sh("journalctl --unit='operator*' --lines=40"))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
