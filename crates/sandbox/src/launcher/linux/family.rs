//! The launcher's descendants. It is their subreaper, so none can leave the family by being orphaned.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::io::{Errno, Result};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpgid, getrlimit, kill_process, kill_process_group,
    set_parent_process_death_signal, setrlimit,
};

use crate::launcher::watch::reap;

/// Processes and threads of one command.
const MAX_TASKS: u64 = 2048;
const LONGEST_WITHOUT_COUNT: Duration = Duration::from_secs(5);

struct Member {
    pid: u32,
    parent: u32,
    group: u32,
    threads: u32,
}

impl Member {
    fn read(pid: u32) -> Option<Member> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The name in parentheses may hold any byte.
        let fields = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let field = |index| fields.split_whitespace().nth(index)?.parse().ok();
        Some(Member { pid, parent: field(1)?, group: field(2)?, threads: field(17)? })
    }
}

/// The launcher's descendants, parents first.
fn members() -> Vec<Member> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut children: HashMap<u32, Vec<Member>> = HashMap::new();
    for process in entries.filter_map(|entry| Member::read(entry.file_name().to_str()?.parse().ok()?)) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut members = children.remove(&std::process::id()).unwrap_or_default();
    let mut visited = 0;
    while let Some(member) = members.get(visited) {
        members.extend(children.remove(&member.pid).unwrap_or_default());
        visited += 1;
    }
    members
}

pub(super) fn pids() -> impl Iterator<Item = u32> {
    members().into_iter().map(|member| member.pid)
}

/// Succeeds for a process or thread of the command, and otherwise fails as `kill` would.
pub(super) fn owns(pid: u32) -> Result<()> {
    let launcher = std::process::id();
    let first = Member::read(pid).ok_or(Errno::SRCH)?;
    let mut line =
        std::iter::successors(Some(first), |child| Member::read(child.parent)).take(MAX_TASKS as usize);
    if line.any(|member| member.parent == launcher) { Ok(()) } else { Err(Errno::PERM) }
}

/// The command has sessions of its own, so no group mixes its processes with others.
pub(super) fn owns_group(group: u32) -> Result<()> {
    if members().iter().any(|member| member.group == group) { Ok(()) } else { Err(Errno::SRCH) }
}

/// The process that a thread belongs to.
pub(super) fn process_of(thread: u32) -> u32 {
    let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).unwrap_or(thread)
}

/// Sends SIGTERM to every descendant, since a shell does not pass it on.
pub(super) fn terminate_all() {
    for pid in pids().filter_map(|pid| Pid::from_raw(pid as i32)) {
        _ = kill_process(pid, Signal::TERM);
    }
}

/// Kills and collects every descendant. Returns whether there was any.
pub(super) fn end_all() -> bool {
    let (mut any, mut futile_rounds) = (false, 0);
    // Without a sandbox, `sudo` can leave a process that may not be killed.
    while futile_rounds < 200 && reap(|_, _| {}) {
        any = true;
        futile_rounds = if kill_once() { 0 } else { futile_rounds + 1 };
        std::thread::sleep(Duration::from_millis(1));
    }
    any
}

fn kill_once() -> bool {
    // This list also holds children that `hidepid` hides, but not every kernel has it.
    let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let children = children.split_whitespace().flat_map(str::parse);
    let mut killed = false;
    for pid in children.chain(members().iter().map(|member| member.pid as i32)).filter_map(Pid::from_raw) {
        // A whole group dies at once, however fast it forks.
        _ = getpgid(Some(pid)).and_then(|group| kill_process_group(group, Signal::KILL));
        killed |= kill_process(pid, Signal::KILL).is_ok();
    }
    killed
}

/// Run in the command: when memory or processes run out, it is the one to suffer, and it
/// does not survive the launcher.
pub(super) fn yield_to_the_daemon() -> io::Result<()> {
    // Either may be forbidden by a container or a unit, and neither is part of the confinement.
    _ = fs::write("/proc/self/oom_score_adj", "1000");
    let share = getrlimit(Resource::Nproc).current.map(|limit| limit / 4 * 3);
    _ = setrlimit(Resource::Nproc, Rlimit { current: share, maximum: share });
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Notices a command that floods the host with processes. Root is exempt from `RLIMIT_NPROC`, and
/// for other users it counts processes that are not the command's.
pub(super) struct Census {
    host_tasks: u16,
    counted: Instant,
}

impl Census {
    pub(super) fn new() -> Census {
        Census { host_tasks: rustix::system::sysinfo().procs, counted: Instant::now() }
    }

    /// Counting means reading all of `/proc`, so it waits until the host's total has grown. That growth
    /// can be hidden by other processes that end meanwhile, so the wait has a limit.
    pub(super) fn is_over_limit(&mut self) -> bool {
        let now = rustix::system::sysinfo().procs;
        if now < self.host_tasks.saturating_add(32) && self.counted.elapsed() < LONGEST_WITHOUT_COUNT {
            self.host_tasks = self.host_tasks.min(now);
            return false;
        }
        (self.host_tasks, self.counted) = (now, Instant::now());
        let shared_limits = [getrlimit(Resource::Nproc).current, cgroup_task_limit()];
        let limit =
            shared_limits.into_iter().flatten().fold(MAX_TASKS, |limit, shared| limit.min(shared / 2));
        members().iter().map(|member| u64::from(member.threads)).sum::<u64>() > limit
    }
}

fn cgroup_task_limit() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let limit = |group| fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join("pids.max")).ok();
    own.ancestors().filter_map(|group| limit(group)?.trim().parse().ok()).min()
}
