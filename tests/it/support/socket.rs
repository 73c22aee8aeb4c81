//! A hyper server on loopback, and a client that controls every byte.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tower::{BoxError, Service};
use tower_webhook::Body;

pub async fn serve<S>(service: S) -> SocketAddr
where
    S: Service<Request<Incoming>, Response = Response<Body>, Error: Into<BoxError>, Future: Send>,
    S: Clone + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let (stream, service) = (
                listener.accept().await.unwrap().0,
                TowerToHyperService::new(service.clone()),
            );
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    address
}

/// The request's head, with `framing` as its last header.
pub fn head(request: &Request<Bytes>, framing: &str) -> Vec<u8> {
    let mut head = format!(
        "{} {} HTTP/1.1\r\nhost: localhost\r\n",
        request.method(),
        request.uri()
    );
    for (name, value) in request.headers() {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    format!("{head}{framing}\r\n\r\n").into()
}

pub fn wire(request: &Request<Bytes>) -> Vec<u8> {
    [
        &head(
            request,
            &format!("content-length: {}", request.body().len()),
        ),
        &request.body()[..],
    ]
    .concat()
}

pub async fn write(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

pub async fn status(stream: TcpStream) -> u16 {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).await.unwrap();
    line.split(' ')
        .nth(1)
        .expect("the connection closed with no answer")
        .parse()
        .unwrap()
}

/// Writes the whole request on a new connection, and only then reads.
pub async fn post(address: SocketAddr, request: &Request<Bytes>) -> u16 {
    status(write(address, &wire(request)).await).await
}
