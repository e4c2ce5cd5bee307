//! The SOCKS5 side of the proxy.

use std::io;
use std::sync::Arc;

use provebox_core::hosts::Target;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::context::{AFTERTHOUGHT, Context};
use crate::dial::Refusal;
use crate::socks_wire::{
    ANONYMOUS, CONNECT, GRANTED, LOGIN_VERSION, Message, NO_METHOD, NO_SUCH_COMMAND, NOT_ALLOWED,
    PASSWORD, REFUSED, UNREACHABLE, VERSION, message, methods, password, reply,
};
use crate::stream::Stream;
use crate::tunnel;
use crate::upstream::Use;

pub(crate) async fn serve(mut client: Stream, context: &Arc<Context>) -> io::Result<()> {
    let Message { code, name, port } =
        timeout(context.bounds.head, greet(&mut client, context)).await??;
    let target = match name.filter(|_| port != 0) {
        _ if code != CONNECT => return client.write_all(&reply(NO_SUCH_COMMAND)).await,
        Some(name) => Target { name, port },
        None => return client.write_all(&reply(NOT_ALLOWED)).await,
    };
    let opened = context.closing.within(AFTERTHOUGHT, context.open(&target, Use::Tunnel)).await;
    let code = match opened.ok_or(io::ErrorKind::TimedOut)? {
        Ok(way) => {
            client.write_all(&reply(GRANTED)).await?;
            return tunnel::to_host(client, way.stream, &target, context).await;
        }
        Err(Refusal::Denied(_)) => NOT_ALLOWED,
        Err(Refusal::Unreachable(_, e)) if e.kind() == io::ErrorKind::ConnectionRefused => REFUSED,
        Err(Refusal::Unreachable(..)) => UNREACHABLE,
    };
    client.write_all(&reply(code)).await
}

/// Agrees on a method, checks the secret, and reads the request.
async fn greet(client: &mut Stream, context: &Context) -> io::Result<Message> {
    let offered = client.parse(methods).await?;
    let method = match () {
        () if offered.contains(&ANONYMOUS) && context.proxy.admits(b"") => ANONYMOUS,
        () if offered.contains(&PASSWORD) => PASSWORD,
        () => NO_METHOD,
    };
    client.write_all(&[VERSION, method]).await?;
    let mut admitted = method == ANONYMOUS;
    if method == PASSWORD {
        admitted = context.proxy.admits(&client.parse(password).await?);
        client.write_all(&[LOGIN_VERSION, u8::from(!admitted)]).await?;
    }
    if !admitted {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    client.parse(message).await
}
