//! Images take memory only while a request is being sent.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

fn png(bytes: usize) -> Vec<u8> {
    b"\x89PNG".iter().copied().chain((0..=250).cycle()).take(bytes).collect()
}

#[test]
fn images_arrive_byte_for_byte() {
    let world = World::started(json!({}));
    let images = [100_000, 49_152, 5].map(png);
    for image in &images {
        let job = world.model.script([]);
        world.chat.send(Message {
            file: Some(File::new("a.png", "image/png", image.clone())),
            ..world.message(&job)
        });
        world.done(&job);
    }
    let request = world.model.asked(&world.ping());
    for image in images {
        assert_has(&request.raw, &format!("\"data:image/png;base64,{}\"", BASE64_STANDARD.encode(image)));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn forty_chats_with_images_wait_for_a_slow_model_together_in_bounded_memory() {
    let mut world = World::started(json!({}));
    world.model.forget_requests();
    let groups: Vec<_> = (1..=40).map(|n| world.chat.group(n)).collect();
    let say_in = |group, text: &str| Message { mention: true, ..Message::new(&world.owner, group, text) };
    for group in &groups {
        world
            .chat
            .send(Message { file: Some(File::new("a.png", "image/png", png(8))), ..say_in(group, "look") });
    }
    groups.iter().for_each(|group| drop(world.chat.post_with(group, "echo")));
    // Growing the files in place keeps their download out of this test.
    let large = png(3_700_000);
    fs::read_dir(world.workspace.join("inbox"))
        .unwrap()
        .for_each(|file| fs::write(file.unwrap().path(), &large).unwrap());
    let arrived = Arc::new(AtomicUsize::new(0));
    let counter = arrived.clone();
    world.model.intercept(move |request| {
        counter.fetch_add(usize::from(request.raw.len() > 4_900_000), Ordering::Relaxed);
        Some(say("seen").held())
    });
    for group in &groups {
        world.chat.send(say_in(group, "and now?"));
    }
    eventually("all the requests", || arrived.load(Ordering::Relaxed) == groups.len());
    let status =
        fs::read_to_string(format!("/proc/{}/status", world.daemon().pid().as_raw_nonzero())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<usize>().unwrap() < 128 << 10, "{peak} KiB");
}
