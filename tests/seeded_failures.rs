//! Three gateways on PostgreSQL answer people while they are killed, paused and cut off, and the server restarts.
//!
//! `TEST_SEED` picks another order of failures and messages. Timing still differs from run to run.

// Release builds cannot shorten the lease.
#![cfg(debug_assertions)]

mod cluster;
mod people;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::cluster::{Cluster, Failure, LEASE};
use self::people::People;
use crate::support::*;

const FAILURES: [Failure; 10] = [
    Failure::Kill,
    Failure::Terminate,
    Failure::Pause,
    Failure::CutConnections,
    Failure::SilentNetwork,
    Failure::CutAtCommit(Cut::BeforeCommit),
    Failure::CutAtCommit(Cut::AfterCommit),
    Failure::CutAtCommit(Cut::WithCommitDelayed),
    Failure::RestartDatabase,
    Failure::CrashDatabase,
];

#[test]
fn no_message_is_lost_and_no_effect_or_job_happens_twice() {
    let seed = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().expect("TEST_SEED is a number"));
    eprintln!("TEST_SEED={seed}");
    let mut random = Rng::with_seed(seed);
    let world = World::new().with_database(Postgres::start().database());
    let mut people = People::new(&world, random.fork());
    let mut cluster = Cluster::start(&world, people.settings());

    // Each failure comes once for less than a lease, and once for so long that another gateway takes over.
    let mut plan: Vec<_> =
        FAILURES.into_iter().flat_map(|failure| [(failure, 0.2), (failure, 1.3)]).collect();
    random.shuffle(&mut plan);
    for (failure, leases) in &plan {
        let target = random.usize(..3);
        people.write(3);
        wait(&mut people, Duration::from_millis(random.u64(..300)));
        eprintln!("{}: {failure:?} of gateway {target} for {leases} leases", jiff::Timestamp::now());
        cluster.begin(*failure, target, &mut random);
        people.write(2);
        let lasts = if matches!(failure, Failure::CutAtCommit(_)) { 0.5 } else { *leases };
        wait(&mut people, LEASE.mul_f64(lasts));
        // A cut needs a commit, and a busy machine may not have reached one yet.
        eventually("a commit to be cut", || {
            cluster.has_struck(*failure) || {
                people.write(1);
                wait(&mut people, LEASE / 2);
                false
            }
        });
        cluster.end(*failure, target);
    }

    // A busy machine has a backlog by now, so it is the time between two answers that is limited.
    while !cluster.is_idle() {
        let answered = people.answered();
        eventually("another answer, or the end of all work", || {
            wait(&mut people, Duration::from_millis(200));
            people.answered() > answered || cluster.is_idle()
        });
    }
    cluster.wait_until_ready();
    people.check(&cluster.effects(), plan.len());
}

fn wait(people: &mut People, time: Duration) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        people.approve();
        std::thread::sleep(left.min(Duration::from_millis(50)));
    }
}
