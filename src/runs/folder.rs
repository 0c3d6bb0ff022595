//! Claims a folder for a new run, and never one that holds anything.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};

use super::{FOLDER, PLAYBOOK, PathError};
use crate::report::slug;

/// Makes `reports/<UTC time>-<name>/`, or exactly `out`. It holds an empty playbook, to be overwritten.
pub fn create(out: Option<&Path>, name: &str, now: DateTime<Utc>) -> Result<PathBuf, PathError> {
    match out {
        Some(out) => claim(out).map(|()| out.to_owned()).map_err(|error| refusal(out, &error)),
        None => create_under(Path::new(FOLDER), name, now),
    }
}

/// The same, with this text as its playbook.
pub fn create_for(out: Option<&Path>, name: &str, playbook: &str, now: DateTime<Utc>) -> Result<PathBuf, PathError> {
    let folder = create(out, name, now)?;
    fs::write(folder.join(PLAYBOOK), playbook).map_err(|error| unusable(&folder, &error))?;
    Ok(folder)
}

/// Refuses early what `create` would refuse, and creates nothing.
pub fn check(out: Option<&Path>) -> Result<(), PathError> {
    let folder = out.unwrap_or(Path::new(FOLDER));
    match vacant(folder) {
        Err(error) if out.is_some() || error.kind() != ErrorKind::AlreadyExists => Err(refusal(folder, &error)),
        _ => Ok(()),
    }
}

fn create_under(parent: &Path, name: &str, now: DateTime<Utc>) -> Result<PathBuf, PathError> {
    fs::create_dir_all(parent).map_err(|error| unusable(parent, &error))?;
    let stem = format!("{}-{}", now.format("%Y%m%dT%H%M%SZ"), slug(name));
    let mut folder = parent.join(&stem);
    let mut attempt = 1;
    loop {
        match claim(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists && attempt < 1000 => attempt += 1,
            Err(error) => return Err(refusal(&folder, &error)),
        }
        folder = parent.join(format!("{stem}-{attempt}"));
    }
}

fn claim(folder: &Path) -> io::Result<()> {
    vacant(folder)?;
    fs::create_dir_all(folder)?;
    // Two runs can both find the folder empty; only one can create this file.
    File::create_new(folder.join(PLAYBOOK)).map(drop)
}

fn vacant(folder: &Path) -> io::Result<()> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => Err(ErrorKind::AlreadyExists.into()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn refusal(folder: &Path, error: &io::Error) -> PathError {
    if error.kind() != ErrorKind::AlreadyExists {
        return unusable(folder, error);
    }
    PathError(format!(
        "{} already exists and is not empty, and a run folder is never overwritten; give --out a new or empty folder",
        folder.display()
    ))
}

fn unusable(folder: &Path, error: &io::Error) -> PathError {
    PathError(format!("cannot keep the run in {}: {error}; name another folder with --out", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_holds_anything_is_refused_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let notes = dir.path().join("notes");
        fs::write(&notes, "mine").unwrap();
        assert!(check(Some(dir.path())).unwrap_err().to_string().contains("never overwritten"));
        for taken in [dir.path(), &notes] {
            assert!(check(Some(taken)).is_err());
            assert!(create(Some(taken), "x", DateTime::UNIX_EPOCH).is_err());
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
    }

    #[test]
    fn one_of_many_racing_runs_gets_an_empty_folder() {
        let dir = tempfile::tempdir().unwrap();
        let start = std::sync::Barrier::new(8);
        let race = || {
            start.wait();
            create(Some(dir.path()), "x", DateTime::UNIX_EPOCH).is_ok()
        };
        let won = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap()));
        assert_eq!(won.iter().filter(|won| **won).count(), 1);
    }

    #[test]
    fn runs_of_one_second_get_a_folder_each_whatever_their_name() {
        let dir = tempfile::tempdir().unwrap();
        let folders = [(); 2].map(|()| create_under(dir.path(), "../a b", DateTime::UNIX_EPOCH).unwrap());
        assert_eq!(folders, ["19700101T000000Z-a-b", "19700101T000000Z-a-b-2"].map(|name| dir.path().join(name)));
    }
}
