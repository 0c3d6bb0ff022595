//! A new connection for each request, from source ports used in turn.

use http::HeaderValue;
use http::header::CONNECTION;

use super::answer::{Answer, Judge};
use super::dialer::Dialer;
use super::ports::{Drawn, Ports};
use super::request::Template;
use super::resolver::Resolver;
use super::tls::Secure;

pub struct Fresh {
    template: Template,
    dialer: Dialer,
}

impl Fresh {
    pub fn new(template: Template, resolver: Resolver, tls: Option<Secure>) -> anyhow::Result<Self> {
        let mut template = template.direct()?;
        template.headers.entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
        let ports = Ports::towards(&(template.host(), template.port()));
        Ok(Self { template, dialer: Dialer::new(resolver, Some(ports), tls) })
    }

    pub async fn send(&self, judge: &Judge) -> Answer {
        let (mut connection, port) = self.dialer.open(&self.template).await?;
        let answer = connection.exchange(self.template.to_http(), judge).await;
        port.into_iter().for_each(Drawn::answered);
        answer
    }
}
