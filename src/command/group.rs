//! Finds a command's processes again after the run that started it has died.

use std::fs;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::time::{Instant, sleep};

use super::{Liveness, hostname};
use crate::journal::ProcessGroup;

const POLL: Duration = Duration::from_millis(50);

/// What Linux says of a process in `/proc/PID/stat`.
struct Stat {
    pid: i32,
    is_zombie: bool,
    group: i32,
    session: i32,
    started: u64,
}

/// The group of a process that has just been started as its leader.
pub fn led_by(pid: i32) -> ProcessGroup {
    let (session, started) = stat(pid).map_or((0, 0), |leader| (leader.session, leader.started));
    ProcessGroup { id: pid, place: place(), session, started }
}

pub fn liveness(group: &ProcessGroup) -> Liveness {
    // A signal to group 1 would go to every process.
    let id = if group.id > 1 && group.place == place() { Pid::from_raw(group.id) } else { None };
    let Some(id) = id else { return Liveness::Unknown };
    let members = members_of(group.id);
    let is_namesake = |it: &Stat| it.session != group.session || (it.pid == group.id && it.started != group.started);
    if members.is_empty() {
        // There may be no /proc, or it may hide another user's processes.
        return if test_kill_process_group(id) == Err(Errno::SRCH) { Liveness::Gone } else { Liveness::Unknown };
    }
    if members.iter().any(is_namesake) || members.iter().all(|member| member.is_zombie) {
        Liveness::Gone
    } else {
        Liveness::Running
    }
}

/// Sends SIGTERM, and SIGKILL after `grace`, but only to processes that are known to be the command's.
pub async fn end(group: ProcessGroup, grace: Duration) {
    for signal in [Signal::TERM, Signal::KILL] {
        if liveness(&group) != Liveness::Running {
            return;
        }
        let Some(id) = Pid::from_raw(group.id) else { return };
        let _ = kill_process_group(id, signal);
        let deadline = Instant::now() + grace;
        while liveness(&group) == Liveness::Running && Instant::now() < deadline {
            sleep(POLL).await;
        }
    }
}

fn place() -> String {
    match (fs::read_to_string("/proc/sys/kernel/random/boot_id"), fs::read_link("/proc/self/ns/pid")) {
        (Ok(boot), Ok(namespace)) => format!("{} {}", boot.trim(), namespace.display()),
        _ => hostname(),
    }
}

fn members_of(group: i32) -> Vec<Stat> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(stat).filter(|stat| stat.group == group).collect()
}

fn stat(pid: i32) -> Option<Stat> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let line = String::from_utf8_lossy(&line);
    // The program's name comes before these, in brackets, and may hold anything.
    let fields: Vec<_> = line.rsplit_once(')')?.1.split_whitespace().collect();
    Some(Stat {
        pid,
        is_zombie: *fields.first()? == "Z",
        group: fields.get(2)?.parse().ok()?,
        session: fields.get(3)?.parse().ok()?,
        started: fields.get(19)?.parse().ok()?,
    })
}
