use channels::Service::{Command, Forward};
use channels::{DialError, Protocol};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{WEBSOCKET, headers, pipe};

const SPDY: &str = "connection: upgrade\nupgrade: spdy/3.1";

#[test]
fn the_clients_first_choice_that_is_served_is_taken() {
    for (service, transport, offered, chosen) in [
        (Command, WEBSOCKET, "x, v4.channel.k8s.io, v5.channel.k8s.io", Some("v4.channel.k8s.io")),
        (Command, WEBSOCKET, "SPDY/3.1+portforward.k8s.io", None),
        (Forward, WEBSOCKET, "SPDY/3.1+portforward.k8s.io", Some("SPDY/3.1+portforward.k8s.io")),
        (Forward, WEBSOCKET, "v5.channel.k8s.io", None),
        (Command, SPDY, "v5.channel.k8s.io, v4.channel.k8s.io", Some("v4.channel.k8s.io")),
        (Command, SPDY, "channel.k8s.io", None),
        (Forward, SPDY, "portforward.k8s.io", Some("portforward.k8s.io")),
        (Command, "upgrade: SPDY/3.1", "v4.channel.k8s.io", None),
        (Command, "connection: upgrade\nupgrade: websocket", "v4.channel.k8s.io", None),
    ] {
        let is_spdy = transport.contains("3.1");
        let name = if is_spdy { "x-stream-protocol-version" } else { "sec-websocket-protocol" };
        let agreed = Protocol::agree(service, &headers(&format!("{transport}\n{name}: {offered}")));
        let reply = agreed.ok().map(|(_, reply)| reply[name].to_str().unwrap().to_owned());
        assert_eq!(reply.as_deref(), chosen, "{transport} {offered}");
    }
    let (_, reply) = Protocol::agree(Command, &headers(WEBSOCKET)).unwrap();
    assert_eq!(reply["sec-websocket-accept"], "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
}

async fn dial(answer: &'static str) -> Result<channels::Pipe, DialError> {
    let (near, mut far) = pipe();
    tokio::spawn(async move {
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(far.read_u8().await.unwrap());
        }
        assert!(request.starts_with(b"POST /exec/a?b=c HTTP/1.1\r\n"));
        far.write_all(answer.as_bytes()).await.unwrap();
    });
    channels::dial(near, &"http://host.test/exec/a?b=c".parse().unwrap(), Command).await
}

#[tokio::test]
async fn dialling_takes_nothing_but_the_upgrade_that_it_asked_for() {
    let upgraded = "HTTP/1.1 101 OK\r\nupgrade: SPDY/3.1\r\n\
                    x-stream-protocol-version: v4.channel.k8s.io\r\n\r\nrest";
    let mut rest = String::new();
    dial(upgraded).await.unwrap().read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "rest");

    let other = dial("HTTP/1.1 101 OK\r\nupgrade: SPDY/3.1\r\n\r\n").await;
    assert!(matches!(other, Err(DialError::Broken(_))));
    let redirect =
        dial("HTTP/1.1 302 Found\r\nlocation: /b\r\ncontent-length: 3\r\n\r\na\x1bb").await;
    assert_eq!(redirect.err().unwrap().to_string(), "it answered 302 Found: a b");
}
