//! Frames that no client of ours would send.

use std::io::Write;
use std::time::Duration;

use channels::command::{self, Outcome, Streams};
use channels::{Protocol, forward};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;

fn control(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[0x80, 3, 0, kind], &(body.len() as u32).to_be_bytes(), body].concat()
}

/// A client's header blocks, which are really compressed.
struct Opener(ZlibEncoder<Vec<u8>>);

impl Opener {
    fn new() -> Self {
        Self(ZlibEncoder::new(Vec::new(), Compression::fast()))
    }

    fn open(&mut self, id: u32, count: u32, texts: &[&str]) -> Vec<u8> {
        self.0.write_all(&count.to_be_bytes()).unwrap();
        for text in texts {
            self.0
                .write_all(&[&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat())
                .unwrap();
        }
        self.0.flush().unwrap();
        control(1, &[&id.to_be_bytes()[..], &[0; 6], &std::mem::take(self.0.get_mut())].concat())
    }
}

/// The kinds of the control frames that answer `sent`, unless the server hangs up.
async fn answers(sent: Vec<u8>) -> Option<Vec<u8>> {
    let (mut near, far) = tokio::io::duplex(1 << 20);
    let client = forward::accept(far, Protocol::SPDY, Vec::new()).await;
    tokio::spawn(client.serve(async |_| Err::<DuplexStream, _>(std::io::Error::other("closed"))));
    near.write_all(&sent).await.unwrap();
    let mut received = Vec::new();
    timeout(Duration::from_secs(1), near.read_to_end(&mut received)).await.err()?;
    let (mut rest, mut kinds) = (&received[..], Vec::new());
    while let [first, _, _, kind, _, a, b, c, after @ ..] = rest {
        kinds.extend((*first == 0x80).then_some(*kind));
        rest = &after[u32::from_be_bytes([0, *a, *b, *c]) as usize..];
    }
    Some(kinds)
}

#[tokio::test(start_paused = true)]
async fn what_is_malformed_or_too_long_ends_the_connection() {
    let open = |id, count, texts: &[&str]| Opener::new().open(id, count, texts);
    let mut twice = Opener::new();
    for (what, sent) in [
        ("another version", vec![0x80, 2, 0, 6, 0, 0, 0, 4, 0, 0, 0, 1]),
        ("a long control frame", vec![0x80, 3, 0, 4, 0, 0xff, 0xff, 0xff]),
        ("a short control frame", control(1, &[0, 0, 0, 1, 0])),
        ("no zlib", control(1, &[0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff])),
        ("a block that inflates too far", open(1, 1, &["a", &"b".repeat(1 << 20)])),
        ("more headers than the block holds", open(1, u32::MAX, &["a", "b"])),
        ("a server's stream", open(2, 0, &[])),
        ("the same stream twice", [twice.open(1, 0, &[]), twice.open(1, 0, &[])].concat()),
    ] {
        assert_eq!(answers(sent).await, None, "{what}");
    }
    let stray_data = vec![0, 0, 0, 9, 0, 0, 0, 1, b'x'];
    let harmless = [control(4, &[0; 4]), stray_data, open(1, 0, &[]), control(6, &[0, 0, 0, 1])];
    assert_eq!(answers(harmless.concat()).await, Some(vec![2, 6]));
}

#[tokio::test(start_paused = true)]
async fn streams_past_the_limit_are_refused() {
    let mut opener = Opener::new();
    let half = |nth: u32| {
        opener.open(2 * nth + 1, 2, &["streamtype", "data", "requestid", &nth.to_string()])
    };
    let kinds = answers((0..1030).flat_map(half).collect()).await.unwrap();
    assert_eq!(kinds, [vec![2; 1024], vec![3; 6]].concat());
}

#[tokio::test(start_paused = true)]
async fn a_caller_pings_a_silent_peer_and_no_other() {
    let ((mut near, far), mut ping) = (crate::pipe(), [0; 12]);
    tokio::spawn(forward::until_closed(far));
    for _ in 0..10 {
        assert!(timeout(Duration::from_secs(50), near.read_exact(&mut ping)).await.is_err());
        near.write_all(&control(6, &[0, 0, 0, 1])).await.unwrap();
    }
    for _ in 0..2 {
        timeout(Duration::from_secs(70), near.read_exact(&mut ping)).await.unwrap().unwrap();
        assert_eq!(ping[..], control(6, &[0, 0, 0, 1]));
    }
}

#[tokio::test(start_paused = true)]
async fn the_stream_of_a_commands_input_is_not_ended_before_the_command() {
    let ((mut near, far), mut opener) = (crate::pipe(), Opener::new());
    for (id, name) in [(1, "stdin"), (3, "error")] {
        near.write_all(&opener.open(id, 1, &["streamtype", name])).await.unwrap();
    }
    let streams = Streams { stdin: true, ..Streams::default() };
    let client = command::accept(far, Protocol::SPDY, streams).await.unwrap();
    let mut hears_its_end = async || {
        let mut heard = Vec::new();
        let _ = timeout(Duration::from_secs(1), near.read_to_end(&mut heard)).await;
        heard.windows(8).any(|frame| frame == [0, 0, 0, 1, 1, 0, 0, 0])
    };
    assert!(!hears_its_end().await);
    tokio::spawn(async move { client.finish(&Outcome::Exited(0)).await });
    assert!(hears_its_end().await);
}
