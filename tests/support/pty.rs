//! The binary on a pseudo-terminal, as a person sees it.

use std::fs::File;
use std::io::Write;
use std::process::{Child, Command};
use std::thread::JoinHandle;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::process::{self, Output};
use super::wait::eventually;
use super::world::World;

pub(crate) const CTRL_C: &str = "\x03";
pub(crate) const CTRL_D: &str = "\x04";

/// The process is killed when this is dropped.
pub(crate) struct Pty {
    child: Child,
    keyboard: File,
    screen: Output,
    reader: Option<JoinHandle<()>>,
    /// How much of the screen earlier waits have used up.
    read: usize,
}

impl Pty {
    pub(crate) fn run(world: &World, args: &[&str]) -> Self {
        Self::with_width(world, args, 200)
    }

    /// All that a command prints on a terminal of this width.
    #[track_caller]
    pub(crate) fn finished(world: &World, args: &[&str], columns: u16) -> String {
        let mut pty = Self::with_width(world, args, columns);
        pty.exit_code();
        pty.reader.take().unwrap().join().unwrap();
        pty.screen().replace("\r\n", "\n")
    }

    pub(crate) fn with_width(world: &World, args: &[&str], columns: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let side = || ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let operator = world.command(args);
        // Only a controlling terminal turns Ctrl-C into a signal.
        let mut command = Command::new("setsid");
        command.arg("--ctty").arg(operator.get_program()).args(operator.get_args());
        command.env_clear().envs(&world.env).env("TERM", "xterm").current_dir(&world.root);
        let child = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        let screen = process::output();
        let reader = Some(process::collect(keyboard.try_clone().unwrap(), &screen));
        Self { child, keyboard, screen, reader, read: 0 }
    }

    /// All that was ever shown.
    pub(crate) fn screen(&self) -> String {
        process::text(&self.screen)
    }

    /// Waits for `needle` after the last one, and returns what came before it.
    #[track_caller]
    pub(crate) fn expect(&mut self, needle: &str) -> String {
        let before = self.screen.until(&format!("{needle:?} on the screen"), |bytes| {
            let new = &bytes[self.read..];
            Some(new[..new.windows(needle.len()).position(|window| window == needle.as_bytes())?].to_vec())
        });
        self.read += before.len() + needle.len();
        String::from_utf8_lossy(&before).into_owned()
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    pub(crate) fn answer(&mut self, question: &str, answer: &str) {
        self.expect(question);
        self.press(&format!("{answer}\r"));
    }

    pub(crate) fn echoes(&self) -> bool {
        tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ECHO)
    }

    #[track_caller]
    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // The test harness shows this only on a failure.
        eprintln!("--- screen\n{}", self.screen());
    }
}
