use std::io::{self, ErrorKind};

use channels::{Protocol, forward};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use crate::pipe;

/// Port 7 answers once it has heard everything. No other is open.
async fn pod(port: u16) -> io::Result<DuplexStream> {
    if port != 7 {
        return Err(io::Error::other("nobody listens"));
    }
    let (near, mut far) = pipe();
    tokio::spawn(async move {
        let mut heard = Vec::new();
        far.read_to_end(&mut heard).await.unwrap();
        far.write_all(&heard).await.unwrap();
    });
    Ok(near)
}

async fn ask(named: &[u16], port: u16) -> io::Result<String> {
    let (near, far) = pipe();
    tokio::spawn(forward::accept(far, Protocol::SPDY, named.to_vec()).await.serve(pod));
    let (mut connection, mut answer) = (forward::connect(near, port).await?, String::new());
    connection.write_all(b"hello").await?;
    connection.shutdown().await?;
    connection.read_to_string(&mut answer).await.map(|_| answer)
}

#[tokio::test]
async fn a_connection_closes_by_halves_and_a_refusal_has_its_reason() {
    assert_eq!(ask(&[], 7).await.unwrap(), "hello");
    assert_eq!(ask(&[7, 8], 7).await.unwrap(), "hello");
    for (named, port, reason) in [
        (&[][..], 8, "nobody listens"),
        (&[], 0, "that port cannot be forwarded"),
        (&[8], 7, "that port cannot be forwarded"),
    ] {
        let error = ask(named, port).await.unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::ConnectionRefused, reason));
    }
}
