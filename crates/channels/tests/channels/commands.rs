use std::time::Duration;

use channels::command::{self, Client, Outcome, Process, Remote, Size, Streams};
use channels::{Protocol, Service};
use futures::{SinkExt, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt, empty, sink};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;

use crate::{pipe, websocket};

const ALL: Streams = Streams { stdin: true, stdout: true, stderr: true, tty: false };
const LONG: Duration = Duration::from_secs(3600);

struct Endless;

impl Process for Endless {
    async fn wait(&self) -> Outcome {
        std::future::pending().await
    }

    async fn resize(&self, _: Size) {}
}

async fn pair(streams: Streams) -> (Remote, Client) {
    let (near, far) = pipe();
    let accepted = command::accept(far, Protocol::SPDY, streams);
    tokio::try_join!(command::connect(near, streams), accepted).unwrap()
}

#[tokio::test]
async fn an_outcome_arrives_as_one_line_and_silence_is_a_failure() {
    let failed = |text: &str| Outcome::Failed(text.to_owned());
    for (sent, seen) in [
        (Some(Outcome::Exited(0)), Outcome::Exited(0)),
        (Some(Outcome::Exited(255)), Outcome::Exited(255)),
        (Some(Outcome::Exited(256)), failed("command terminated with non-zero exit code: 256")),
        (Some(failed("a\n\x1b[2J")), failed("a  [2J")),
        (Some(failed(&"x".repeat(9000))), failed(&"x".repeat(4096))),
        (None, failed("the connection to the container was lost")),
    ] {
        let (remote, client) = pair(ALL).await;
        tokio::spawn(async move {
            if let Some(outcome) = sent {
                client.finish(&outcome).await;
            }
        });
        assert_eq!(
            [remote.control.wait().await, remote.control.wait().await],
            [seen.clone(), seen]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn unread_input_holds_its_sender_up_and_a_hang_up_is_noticed_all_the_same() {
    let (mut remote, mut client) = pair(ALL).await;
    let (deaf, _never_read) = pipe();
    let relay =
        tokio::spawn(async move { client.relay(Some(deaf), empty(), empty(), &Endless).await });
    let (stdin, mut sent) = (remote.stdin.as_mut().unwrap(), 0);
    while let Ok(count) = timeout(LONG, stdin.write(&[0; 64 << 10])).await {
        sent += count.unwrap();
        assert!(sent < 1 << 20);
    }
    drop(remote);
    assert_eq!(timeout(LONG, relay).await.unwrap().unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn unread_output_holds_the_command_up() {
    let (_remote, mut client) = pair(ALL).await;
    let mut output = tokio::io::repeat(0).take(1 << 20);
    assert!(
        timeout(LONG, client.relay(Some(sink()), &mut output, empty(), &Endless)).await.is_err()
    );
    assert!(output.limit() > 0);
}

#[tokio::test(start_paused = true)]
async fn a_client_must_open_exactly_the_streams_that_it_asked_for() {
    for opened in [Streams { tty: true, ..ALL }, Streams { stdin: false, ..ALL }] {
        let (near, far) = pipe();
        let accepted = command::accept(far, Protocol::SPDY, ALL);
        assert!(tokio::join!(command::connect(near, opened), accepted).1.is_err());
    }
}

#[tokio::test]
async fn the_oldest_dialect_has_text_for_data_sizes_and_failures() {
    let (mut socket, far, protocol) = websocket(Service::Command, "base64.channel.k8s.io").await;
    let mut client = command::accept(far, protocol, Streams { tty: true, ..ALL }).await.unwrap();
    // `{"Width":80,` and `"Height":24}\nno size}`.
    for piece in ["4eyJXaWR0aCI6ODAs", "4IkhlaWdodCI6MjR9Cm5vIHNpemV9"] {
        socket.send(Message::text(piece)).await.unwrap();
    }
    assert_eq!(client.next_size().await, Some(Size { columns: 80, rows: 24 }));
    assert_eq!(client.next_size().await, None);
    tokio::spawn(async move { client.finish(&Outcome::Failed("no".into())).await });
    let messages: Vec<_> = socket.take(3).map(Result::unwrap).collect().await;
    assert_eq!(messages[..2], [Message::text("1"), Message::text("3bm8=")]);
    assert!(matches!(&messages[2], Message::Close(Some(frame)) if u16::from(frame.code) == 1000));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_too_long_ends_the_connection() {
    for (length, is_taken) in [(3 << 20, true), ((3 << 20) + 1, false)] {
        let (mut socket, far, protocol) = websocket(Service::Command, "v5.channel.k8s.io").await;
        let mut client = command::accept(far, protocol, ALL).await.unwrap();
        let relay = timeout(LONG, client.relay(Some(sink()), empty(), empty(), &Endless));
        let (sent, relayed) = tokio::join!(socket.send(Message::binary(vec![0; length])), relay);
        assert_eq!((sent.is_ok(), relayed.is_err()), (is_taken, is_taken));
    }
}
