//! Measures what undo costs in an existing workspace, which it does not change unless `--remove` names a folder in it.
//!
//! Usage: `undo_cost WORKSPACE [--remove FOLDER]`. With `--remove`, it also deletes that folder and undoes the deletion.

use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use operator_undo::{Settings, Turn, Undo};

fn main() -> Result<(), Box<dyn Error>> {
    let workspace = PathBuf::from(std::env::args_os().nth(1).ok_or("name a workspace")?);
    let folder = tempfile::tempdir()?;
    let undo = Undo::open(&workspace, folder.path(), &Settings::default())?;
    let turn = |id: u32, work: &dyn Fn()| {
        let (turn, start) = (Turn { conversation: "cost".into(), id: id.to_string() }, Instant::now());
        assert_eq!(undo.before_call(&turn), None);
        work();
        undo.after_call(&turn);
        assert_eq!(undo.finish(&turn).warning, None);
        start.elapsed()
    };
    println!("first turn: {:?}", turn(0, &|| ()));
    let mut times: Vec<_> = (1..=21).map(|id| turn(id, &|| ())).collect();
    times.sort();
    println!("turn with no change: least {:?}, median {:?}", times[0], times[10]);
    if let Some(name) = std::env::args_os().nth(3) {
        let remove = || std::fs::remove_dir_all(workspace.join(&name)).expect("the folder can be removed");
        println!("turn that removes the folder: {:?}", turn(22, &remove));
        let start = Instant::now();
        let report = undo.undo("cost", None, false)?.ok_or("nothing to undo")?;
        println!("undo of {} paths: {:?}", report.restored.count, start.elapsed());
    }
    let status = std::fs::read_to_string("/proc/self/status")?;
    println!("{}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap_or_default());
    Ok(())
}
