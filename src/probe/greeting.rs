//! Tells from a server's first bytes what it speaks, when that is not what it was asked in.

use super::RequestError;
use crate::journal::requests::Class;

/// For a server that ends a connection without a byte, as most do when they are sent another protocol.
pub const CLOSED_AT_ONCE: &str = "if it does so to every connection, it may want TLS, or another protocol";

/// The error for an answer in another protocol; `None` if the bytes are of none that is known.
pub fn recognise(bytes: &[u8]) -> Option<RequestError> {
    const AS_TCP: &str = "use `protocol: tcp` (tcp://HOST:PORT), or `protocol: none`";
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| bytes.starts_with(prefix.as_bytes()));
    let (speaks, way_out) = match bytes {
        _ if starts(&["HTTP/1.", "<html", "<!DOCTYPE"]) => {
            ("HTTP/1.1", "use `protocol: http` (an http:// or https:// URL, with no --http2)")
        }
        // A SETTINGS or a GOAWAY frame on stream 0.
        [0, 0, _, 4 | 7, _, 0, 0, 0, 0, ..] => {
            ("HTTP/2 or gRPC", "use `protocol: grpc` (grpc://HOST:PORT), or `protocol: http2` (--http2)")
        }
        // An alert or a handshake record.
        [0x15 | 0x16, 3, ..] => ("TLS", "use https:// or grpcs://, or with no `url`, `scheme: https` or `tls: {}`"),
        _ if starts(&["-ERR", "-DENIED", "-NOAUTH"]) => {
            ("Redis", r#"use `protocol: tcp` (tcp://HOST:PORT), with `send: "PING\r\n"`"#)
        }
        // A greeting of protocol version 10. MySQL blocks a host that keeps leaving before it has logged in.
        [_, 0, 0, 0, 10, ..] => ("MySQL", "use `protocol: none`"),
        _ if starts(&["AMQP"]) => ("AMQP", AS_TCP),
        _ if starts(&["SSH-"]) => ("SSH", AS_TCP),
        _ if starts(&["220 ", "220-"]) => ("SMTP or FTP", AS_TCP),
        _ => return None,
    };
    Some(RequestError::failed(Class::Body, format!("the server seems to speak {speaks}")).advising(way_out))
}

#[cfg(test)]
mod tests {
    use super::recognise;

    #[test]
    fn a_greeting_names_its_protocol_and_other_bytes_name_none() {
        let greetings: [(&[u8], _); 4] = [
            (b"J\0\0\0\n8.0.36\0", "MySQL"),
            (b"AMQP\0\0\x09\x01", "AMQP"),
            (b"SSH-2.0-OpenSSH_9.2", "SSH"),
            (b"220 mail.example.com ESMTP", "SMTP or FTP"),
        ];
        for (bytes, protocol) in greetings {
            assert_eq!(recognise(bytes).unwrap().cause.to_string(), format!("the server seems to speak {protocol}"));
        }
        assert!(recognise(b"").is_none() && recognise(b"2200 bytes").is_none());
    }
}
