//! A scripted cluster on loopback, a working folder, and the programs that run in it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use apiserver::{Loopback, Timers, manifests};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub const GAMEDAY: &str = env!("CARGO_BIN_EXE_gameday");
/// Runs `playbook.yaml` with its run folder at `run`.
pub const RUN: &str = "run playbook.yaml --yes --out run";
/// How long anything is waited for.
const DEADLINE: Duration = Duration::from_secs(60);

pub struct Site {
    pub server: Loopback,
    dir: TempDir,
}

impl Site {
    /// Writes `playbook.yaml`, which cordons n1 and waits to be stopped. `changes` is YAML whose top-level keys
    /// replace its own; in it, `SERVER` stands for the server's host and port.
    pub fn new(changes: &str) -> Self {
        let timers = Timers { latency: Duration::ZERO, ..Timers::default() };
        let site = Self { server: Loopback::start(timers, manifests::cluster()), dir: TempDir::new().unwrap() };
        let url = format!("{}/services/default/checkout", site.server.url);
        let mut playbook = json!({
            "version": 1,
            "name": "test",
            "targets": [{"service": "checkout", "url": url, "rate": 50, "timeout": "10s"}],
            "baseline": {"duration": "300ms", "min_availability": "0%"},
            "steps": [{"cordon": {"nodes": ["n1"]}}, {"wait": "5m"}],
            "recovery": {"settle": "100ms", "timeout": "30s"},
        });
        let changes = changes.replace("SERVER", site.server.url.trim_start_matches("http://"));
        let changes: Map<String, Value> = serde_yaml::from_str(&format!("{{{changes}}}")).unwrap();
        playbook.as_object_mut().unwrap().extend(changes);
        site.write("playbook.yaml", &serde_yaml::to_string(&playbook).unwrap());
        site.write("kubeconfig", &site.server.kubeconfig(&json!({})));
        site
    }

    /// A program in the working folder, whose environment knows of no cluster but the scripted one, and of no proxy.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.dir.path());
        command.env("KUBECONFIG", self.path("kubeconfig"));
        command
    }

    pub fn gameday(&self, arguments: &str) -> Command {
        let mut command = self.command(GAMEDAY);
        command.args(arguments.split(' '));
        command
    }

    /// Runs a shell's command line, in which `gameday` is the binary.
    pub fn shell(&self, line: &str) -> Finished {
        finish(self.command("sh").args(["-c", &line.replacen("gameday", GAMEDAY, 1)]))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn result(&self) -> Value {
        serde_json::from_str(&self.read("run/result.json")).unwrap()
    }

    pub fn is_cordoned(&self) -> bool {
        self.server.get("nodes", "n1").unwrap()["spec"]["unschedulable"] == true
    }

    /// Starts a drill, and returns once it has cordoned n1.
    #[track_caller]
    pub fn start_until_cordoned(&self, command: &mut Command) -> Running {
        let running = Running::spawn(command);
        running.wait_until("n1 is cordoned", || self.is_cordoned());
        running
    }

    /// Kills a runner, and spares the test the wait for its Lease to lapse.
    pub fn kill(&self, running: Running) {
        running.signal(Signal::KILL);
        running.finish();
        self.server.patch("leases", "kube-system/gameday", json!({"spec": {"leaseDurationSeconds": 0}}));
    }
}

/// Runs a program to its end.
#[track_caller]
pub fn finish(command: &mut Command) -> Finished {
    Running::spawn(command).finish()
}

/// A process that is killed if the test ends first.
pub struct Running {
    pub child: Child,
    output: TempDir,
}

impl Running {
    /// Both of its outputs go to one file.
    pub fn spawn(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = File::create(output.path().join("printed")).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), output }
    }

    /// For a process whose outputs the test has dealt with.
    pub fn adopt(child: Child) -> Self {
        Self { child, output: TempDir::new().unwrap() }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join("printed")).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut is_so: impl FnMut() -> bool) {
        let deadline = Instant::now() + DEADLINE;
        while !is_so() {
            assert!(Instant::now() < deadline, "gave up waiting until {what}:\n{}", self.printed());
            sleep(Duration::from_millis(10));
        }
    }

    #[track_caller]
    pub fn await_text(&self, text: &str) {
        self.wait_until(&format!("it prints {text:?}"), || self.printed().contains(text));
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let deadline = Instant::now() + DEADLINE;
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Finished { code: status.code(), printed: self.printed() };
            }
            assert!(Instant::now() < deadline, "still running:\n{}", self.printed());
            sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Finished {
    /// `None` after a fatal signal.
    pub code: Option<i32>,
    pub printed: String,
}

impl Finished {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.printed);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.printed.contains(text), "no {text:?} in:\n{}", self.printed);
        self
    }

    /// The `gameday restore` command that it told the user to run.
    #[track_caller]
    pub fn restore_command(&self) -> &str {
        let mut lines = self.printed.lines().map(str::trim);
        lines.rfind(|line| line.starts_with("gameday restore")).unwrap_or_else(|| panic!("{}", self.printed))
    }
}
