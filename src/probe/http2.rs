//! HTTP/2: over TLS, or in the clear with prior knowledge.

use http::Response;
use http::header::CONTENT_LENGTH;
use url::Url;

use super::http::{Http, PreparedRequest};
use super::multiplexed::{Call, Multiplexed, ResponseBody};
use super::protocol::Answer;
use super::transport::Prepared;
use crate::model::Channel;
use crate::playbook::{self, Target};

pub fn transport(settings: &playbook::Http, channel: Channel, target: &Target, url: &Url) -> anyhow::Result<Prepared> {
    let mut http = Http::new(settings, url.as_str())?;
    let destination = http.request.destination(b"h2");
    http.request = http.request.multiplexed()?;
    if !http.request.body.is_empty() {
        http.request.headers.entry(CONTENT_LENGTH).or_insert(http.request.body.len().into());
    }
    Ok((http.describe(), Box::new(Multiplexed::new(http, destination, channel, target)?)))
}

impl Call for Http {
    const MOST_RESENDS: u32 = 3;
    const LIMITS_UNACKNOWLEDGED: bool = false;

    fn request(&self) -> &PreparedRequest {
        &self.request
    }

    fn read(&self, response: Response<ResponseBody>) -> impl Future<Output = Answer> + Send {
        self.check.read(response)
    }
}
