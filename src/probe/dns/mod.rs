//! DNS queries to one server, with no cache, no search list and no retry.

mod query;
mod tcp;
mod udp;

use anyhow::Context;
use url::Url;

use self::query::Query;
use self::tcp::OverTcp;
use self::udp::OverUdp;
use super::dialer::Destination;
use super::direct::Direct;
use super::transport::Prepared;
use crate::playbook::{self, Target};

const PORT: u16 = 53;

pub fn transport(settings: &playbook::Dns, target: &Target, url: &Url) -> anyhow::Result<Prepared> {
    let in_url = Some(url.path().trim_start_matches('/')).filter(|name| !name.is_empty());
    let name = match &settings.name {
        Some(name) => name.clone(),
        None => playbook::dns_name(in_url.context("it needs a name to look up: a `query`, or dns://SERVER/NAME")?)?,
    };
    let query = Query::new(name, settings)?;
    let description = query.describe(settings);
    let over_tcp = OverTcp { query, destination: Destination::of(url, PORT, None)? };
    if settings.over_tcp {
        return Ok((description, Box::new(Direct::new(over_tcp, target)?)));
    }
    Ok((description, Box::new(OverUdp::new(over_tcp, target)?)))
}
