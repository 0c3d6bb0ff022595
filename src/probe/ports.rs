//! Hands out source ports in turn, and rests those that got no answer.
//!
//! When a dead node swallows a SYN, conntrack ties that source port to the dead pod for 120 s. A
//! later connection from the same port goes there again, long after the endpoint is gone, and
//! would look like an outage. The turn and the resting ports of each destination live in a small
//! file, so that they hold across targets, across processes and from one drill to the next.
//!
//! Other connections from this machine, a `reused` target's among them, get their ports tied too,
//! and do not say which. Linux gives them every second port, so the ones between are used here.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

/// The range that firewalls expect clients to use.
const FIRST_PORT: u16 = 32_768;
const PORTS: usize = 32_768;
/// Of the kernel's ports, one in this many is never used. Linux gives no other connection a port that was bound by
/// hand until its TIME_WAIT is over, so a fast load could leave none for the call that uncordons.
const LEAVE_ONE_IN: usize = 4;
const OURS: usize = PORTS / 2;
const USABLE: usize = PORTS - (PORTS - OURS) / LEAVE_ONE_IN;
/// Ports are taken from the shared table this many at a time.
const BLOCK: usize = 64;
const BLOCKS: usize = PORTS / BLOCK;
/// The resting ports are counted once in this many blocks.
const COUNT_EVERY: usize = 32;
const REST_S: u32 = 150;
/// With more than this resting or held, the kernel's ports are used as well.
const CROWDED: usize = OURS / 8 * 7;
/// Beyond this the rest is called off, since no ports would mean no measurement at all.
const MOST_RESTING: usize = USABLE / 8 * 7;
const FORGET_AFTER: Duration = Duration::from_secs(900);
const WORD: usize = size_of::<u32>();

/// The source ports towards one destination, handed out in turn.
pub struct PortAllocator(Mutex<State>);

/// This process's share of the turn.
struct State {
    table: PortTable,
    /// What is left of the current block, last first.
    block: Vec<u16>,
    /// The remainder by two of the ports that the kernel picks for a connect.
    kernels_parity: usize,
    /// The ports of requests in flight.
    held: HashSet<u16>,
    /// Resting or held, as of the last count.
    unavailable: usize,
    /// Blocks so far.
    taken: usize,
}

/// A source port in use. Unless the peer is heard to end the exchange, the port is rested.
pub struct SourcePort<'a> {
    ports: &'a PortAllocator,
    pub port: u16,
    answered: bool,
}

impl SourcePort<'_> {
    /// Gives the port back with no rest.
    pub fn answered(mut self) {
        self.answered = true;
    }
}

impl Drop for SourcePort<'_> {
    fn drop(&mut self) {
        let mut state = self.ports.0.lock();
        state.held.remove(&self.port);
        if !self.answered {
            state.table.write(usize::from(self.port - FIRST_PORT), &[now_s() + REST_S]);
        }
    }
}

impl PortAllocator {
    pub fn towards(destination: &impl Hash) -> Self {
        let table = shared_path(destination).and_then(|path| PortTable::shared(&path));
        Self::from(table.unwrap_or_else(|_| PortTable::private()))
    }

    fn from(table: PortTable) -> Self {
        let block = Default::default();
        let held = Default::default();
        Self(Mutex::new(State { table, block, kernels_parity: kernels_parity(), held, unavailable: 0, taken: 0 }))
    }

    /// `None` if the requests in flight hold nearly all that there are.
    pub fn draw(&self) -> Option<SourcePort<'_>> {
        let mut state = self.0.lock();
        if state.held.len() > MOST_RESTING {
            return None;
        }
        for _ in 0..BLOCKS + COUNT_EVERY {
            if let Some(port) = state.block.pop() {
                state.held.insert(port);
                return Some(SourcePort { ports: self, port, answered: false });
            }
            state.block = state.take_block(now_s());
        }
        None
    }
}

impl State {
    fn take_block(&mut self, now_s: u32) -> Vec<u16> {
        let resting = |until: &u32| (1..=REST_S).contains(&until.saturating_sub(now_s));
        if self.taken.is_multiple_of(COUNT_EVERY) {
            self.unavailable = self.held.len() + self.table.read(0, PORTS).into_iter().filter(resting).count();
            if self.unavailable > MOST_RESTING {
                self.table.write(0, &vec![0; PORTS]);
                self.unavailable = self.held.len();
            }
        }
        self.taken += 1;
        let first = self.table.next_turn() % BLOCKS * BLOCK;
        let rests = self.table.read(first, BLOCK);
        let crowded = self.unavailable > CROWDED;
        let usable =
            |index: usize| index % 2 != self.kernels_parity || (crowded && !(index / 2).is_multiple_of(LEAVE_ONE_IN));
        let free = (0..BLOCK).rev().filter(|index| usable(*index) && !resting(&rests[*index]));
        free.map(|index| FIRST_PORT + (first + index) as u16).filter(|port| !self.held.contains(port)).collect()
    }
}

/// Linux steps by two from the start of its range, until it finds none free.
fn kernels_parity() -> usize {
    let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    range.split_whitespace().next().and_then(|first| first.parse().ok()).map_or(0, |first: usize| first % 2)
}

/// A word for each port: the second at which its rest ends.
enum PortTable {
    /// One file, opened twice. A block is claimed by appending a byte to it, which is atomic and
    /// needs no lock that a stopped process could hold.
    Shared { rests: File, turns: File },
    /// Where no file can be written.
    Private { rests: Vec<u32>, turn: usize },
}

impl PortTable {
    fn shared(path: &Path) -> io::Result<Self> {
        let mut turns = File::options().append(true).create(true).open(path)?;
        if turns.metadata()?.len() < (PORTS * WORD) as u64 {
            turns.write_all(&vec![0; PORTS * WORD + first_turn()])?;
        }
        Ok(Self::Shared { rests: File::options().read(true).write(true).open(path)?, turns })
    }

    fn private() -> Self {
        Self::Private { rests: vec![0; PORTS], turn: first_turn() }
    }

    fn next_turn(&mut self) -> usize {
        match self {
            Self::Private { turn, .. } => {
                *turn += 1;
                *turn
            }
            Self::Shared { turns, .. } => match turns.write_all(&[0]).and_then(|()| turns.stream_position()) {
                Ok(length) => length as usize,
                Err(_) => {
                    *self = Self::Private { rests: self.read(0, PORTS), turn: first_turn() };
                    self.next_turn()
                }
            },
        }
    }

    fn read(&self, first: usize, count: usize) -> Vec<u32> {
        match self {
            Self::Private { rests, .. } => rests[first..first + count].to_vec(),
            Self::Shared { rests, .. } => {
                let mut bytes = vec![0; count * WORD];
                let _ = rests.read_exact_at(&mut bytes, (first * WORD) as u64);
                bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
            }
        }
    }

    fn write(&mut self, first: usize, words: &[u32]) {
        match self {
            Self::Private { rests, .. } => rests[first..first + words.len()].copy_from_slice(words),
            Self::Shared { rests, .. } => {
                let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
                let _ = rests.write_all_at(&bytes, (first * WORD) as u64);
            }
        }
    }
}

/// With no turn on record the clock gives one. It makes a lap in 128 s, so it stays ahead of any
/// earlier run of up to 128 requests a second.
fn first_turn() -> usize {
    now_s() as usize % 128 * (BLOCKS / 128)
}

fn shared_path(destination: &impl Hash) -> io::Result<PathBuf> {
    let folder = private_folder()?;
    for entry in fs::read_dir(&folder)?.flatten() {
        let idle = entry.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
        if idle.is_some_and(|idle| idle > FORGET_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
    let mut hasher = DefaultHasher::new();
    destination.hash(&mut hasher);
    Ok(folder.join(format!("{:016x}", hasher.finish())))
}

fn private_folder() -> io::Result<PathBuf> {
    // In memory where possible, so that a busy disk cannot delay a request.
    let memory = Path::new("/dev/shm");
    let parent = if memory.is_dir() { memory.to_owned() } else { std::env::temp_dir() };
    let user = rustix::process::geteuid().as_raw();
    let folder = parent.join(format!("gameday-ports-{user}"));
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let found = fs::symlink_metadata(&folder)?;
    if found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0 {
        Ok(folder)
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

fn now_s() -> u32 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as u32)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use tempfile::NamedTempFile;

    use super::*;

    fn sharing(file: &NamedTempFile) -> PortAllocator {
        PortAllocator::from(PortTable::shared(file.path()).unwrap())
    }

    fn next(ports: &PortAllocator) -> u16 {
        let drawn = ports.draw().unwrap();
        let port = drawn.port;
        drawn.answered();
        port
    }

    fn draw(ports: &PortAllocator, count: usize) -> BTreeSet<u16> {
        (0..count).map(|_| next(ports)).collect()
    }

    fn swallow(ports: &PortAllocator, count: usize) -> BTreeSet<u16> {
        (0..count).map(|_| ports.draw().unwrap().port).collect()
    }

    #[test]
    fn no_port_comes_twice_in_a_lap_even_between_processes() {
        let file = NamedTempFile::new().unwrap();
        let (one, other) = (sharing(&file), sharing(&file));
        let drawn: BTreeSet<_> = (0..OURS / 2).flat_map(|_| [next(&one), next(&other)]).collect();
        assert_eq!(drawn.len(), OURS);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_ports_that_the_kernel_gives_other_connections_are_avoided() {
        let drawn = draw(&PortAllocator::from(PortTable::private()), PORTS);
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for _ in 0..50 {
            let stream = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            assert!(!drawn.contains(&stream.local_addr().unwrap().port()));
        }
    }

    #[test]
    fn the_next_drill_skips_the_ports_that_got_no_answer() {
        let file = NamedTempFile::new().unwrap();
        let earlier = sharing(&file);
        let swallowed = swallow(&earlier, 5_000);
        let drawn = draw(&sharing(&file), PORTS);
        assert!(drawn.is_disjoint(&swallowed));
        assert_eq!(drawn.len(), OURS - swallowed.len());
    }

    #[test]
    fn a_rest_ends() {
        let mut state = PortAllocator::from(PortTable::private()).0.into_inner();
        state.table.write(0, &[1_000 + REST_S; BLOCK]);
        for (now_s, free) in [(1_000 + REST_S - 1, OURS - BLOCK / 2), (1_000 + REST_S, OURS)] {
            assert_eq!((0..BLOCKS).map(|_| state.take_block(now_s).len()).sum::<usize>(), free);
        }
    }

    #[test]
    fn a_target_that_never_answers_neither_uses_up_the_ports_nor_takes_the_api_clients() {
        let ports = PortAllocator::from(PortTable::private());
        let first = swallow(&ports, MOST_RESTING);
        assert_eq!(first.len(), MOST_RESTING);
        let later = swallow(&ports, 2 * PORTS);
        assert!(later.len() > MOST_RESTING);
        assert!((32_768..=60_999).filter(|port| !first.contains(port) && !later.contains(port)).count() > 3_000);
    }

    #[test]
    fn a_port_in_flight_is_not_drawn_again_however_many_are() {
        let ports = PortAllocator::from(PortTable::private());
        let in_flight: Vec<_> = (0..5_000).map(|_| ports.draw().unwrap()).collect();
        let held: BTreeSet<_> = in_flight.iter().map(|drawn| drawn.port).collect();
        assert!(swallow(&ports, 2 * PORTS).is_disjoint(&held));
        let others: Vec<_> = std::iter::from_fn(|| ports.draw()).collect();
        assert_eq!(held.len() + others.len(), MOST_RESTING + 1);
    }

    #[test]
    fn a_file_that_cannot_be_written_is_left_behind() {
        let file = NamedTempFile::new().unwrap();
        let [rests, turns] = [(); 2].map(|()| File::open(file.path()).unwrap());
        assert_eq!(draw(&PortAllocator::from(PortTable::Shared { rests, turns }), 1_000).len(), 1_000);
    }
}
