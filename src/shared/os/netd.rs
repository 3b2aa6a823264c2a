//! Resolves names through Android's network daemon, as Android's own C library does.
//!
//! Android has no `/etc/resolv.conf`. The daemon knows the network in use, its private DNS and any VPN.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::UnixStream,
};

const SOCKET: &str = "/dev/socket/dnsproxyd";
/// The reply's code when addresses follow.
const FOUND: &[u8; 4] = b"222\0";
/// Android's value of the flag that leaves out a family of addresses which the phone cannot reach.
const AI_ADDRCONFIG: u32 = 0x400;
const AF_INET: u32 = 2;
const AF_INET6: u32 = 10;

pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let daemon = UnixStream::connect(SOCKET).await;
            let daemon =
                daemon.map_err(|error| format!("cannot reach Android's resolver at {SOCKET}: {error}"))?;
            let addresses = ask(daemon, name.as_str()).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

async fn ask(mut daemon: impl AsyncRead + AsyncWrite + Unpin, host: &str) -> io::Result<Vec<IpAddr>> {
    let not_found =
        || io::Error::new(io::ErrorKind::NotFound, format!("Android finds no address for {host}"));
    // The daemon splits a command at spaces, and gives quotes a meaning.
    if !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
        return Err(not_found());
    }
    // After the host come: no service, the flags, any family, stream sockets, any protocol, the default network.
    daemon.write_all(format!("getaddrinfo {host} ^ {AI_ADDRCONFIG} 0 1 0 0\0").as_bytes()).await?;
    let mut code = [0; 4];
    daemon.read_exact(&mut code).await?;
    if code != *FOUND {
        return Err(not_found());
    }
    let mut addresses = Vec::new();
    // Each record begins with 1, and the list ends with 0. All numbers are big-endian.
    while daemon.read_u32().await? != 0 {
        let _flags = daemon.read_u32().await?;
        let family = daemon.read_u32().await?;
        let _socket_type_and_protocol = daemon.read_u64().await?;
        let socket_address = read_field(&mut daemon).await?;
        let _canonical_name = read_field(&mut daemon).await?;
        addresses.extend(address_in(family, &socket_address));
    }
    Ok(addresses)
}

async fn read_field(daemon: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = daemon.read_u32().await?;
    let mut field = Vec::new();
    daemon.take(length.into()).read_to_end(&mut field).await?;
    Ok(field)
}

/// The bytes are a `sockaddr_in` or a `sockaddr_in6`.
fn address_in(family: u32, bytes: &[u8]) -> Option<IpAddr> {
    match family {
        AF_INET => Some(IpAddr::from(*bytes.get(4..)?.first_chunk::<4>()?)),
        AF_INET6 => Some(IpAddr::from(*bytes.get(8..)?.first_chunk::<16>()?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    /// Gives the addresses, and the command that the daemon was sent.
    async fn resolve(host: &str, reply: &[u8]) -> (io::Result<Vec<IpAddr>>, String) {
        let mut command = Vec::new();
        let addresses = ask(tokio::io::join(reply, &mut command), host).await;
        (addresses, String::from_utf8(command).unwrap())
    }

    fn record(family: u32, socket_address: &[u8], name: &[u8]) -> Vec<u8> {
        let numbers = [1, 0, family, 1, 6, socket_address.len() as u32].map(u32::to_be_bytes).concat();
        [&numbers, socket_address, &(name.len() as u32).to_be_bytes(), name].concat()
    }

    #[tokio::test]
    async fn addresses_of_both_families_are_read_in_the_daemons_order() {
        let v6: Ipv6Addr = "2001:db8::7".parse().unwrap();
        let first = record(
            AF_INET6,
            &[&[10, 0, 0, 0, 0, 0, 0, 0][..], &v6.octets(), &[0; 4]].concat(),
            b"cdn.test\0",
        );
        let second = record(AF_INET, &[2, 0, 0, 0, 192, 0, 2, 7, 0, 0, 0, 0, 0, 0, 0, 0], b"");
        let reply = [&FOUND[..], &first, &second, &[0; 4]].concat();

        let (addresses, command) = resolve("hub.test", &reply).await;
        assert_eq!(addresses.unwrap(), [IpAddr::from(v6), IpAddr::from([192, 0, 2, 7])]);
        assert_eq!(command, "getaddrinfo hub.test ^ 1024 0 1 0 0\0");
        assert!(resolve("hub.test", &reply[..reply.len() - 6]).await.0.is_err());
    }

    #[tokio::test]
    async fn an_unknown_name_is_named_and_one_that_would_change_the_command_is_not_sent() {
        let (addresses, _) = resolve("gone.test", b"401\0\0\0\0\x04\x07\0\0\0").await;
        assert_eq!(addresses.unwrap_err().to_string(), "Android finds no address for gone.test");
        let (addresses, command) = resolve("a\" b", FOUND).await;
        assert!(addresses.is_err() && command.is_empty());
    }
}
