//! A query's bytes, and the check of its answer.

use std::net::IpAddr;

use hickory_proto::op::{self, Message, MessageType, ResponseCode};
use hickory_proto::rr::{Name, Record};

use crate::journal::Expectation;
use crate::journal::requests::Class;
use crate::playbook;
use crate::probe::RequestError;
use crate::probe::protocol::Answer;
use crate::probe::transport::Description;
use crate::text::{clipped, printable, some_of};

/// One target's question.
pub struct Query {
    question: op::Query,
    /// The whole message, with any id.
    bytes: Vec<u8>,
    answers: Vec<String>,
}

impl Query {
    pub fn new(name: Name, settings: &playbook::Dns) -> anyhow::Result<Self> {
        let question = op::Query::query(name, settings.record_type);
        let mut message = Message::query();
        message.metadata.recursion_desired = true;
        message.add_query(question.clone());
        Ok(Self { question, bytes: message.to_vec()?, answers: settings.answers.iter().map(|it| normal(it)).collect() })
    }

    pub fn with_id(&self, id: u16) -> Vec<u8> {
        [&id.to_be_bytes(), &self.bytes[2..]].concat()
    }

    /// Reads the bytes that came under the query's id.
    pub fn parse(&self, bytes: &[u8]) -> Result<Message, RequestError> {
        let is_answer = |message: &Message| {
            // A refusal need not repeat the question.
            message.metadata.message_type == MessageType::Response
                && message.queries.iter().all(|it| *it == self.question)
        };
        Message::from_vec(bytes).ok().filter(is_answer).ok_or_else(no_answer)
    }

    pub fn check(&self, message: &Message) -> Answer {
        match message.metadata.response_code {
            ResponseCode::NoError => {}
            ResponseCode::NXDomain => {
                return Err(RequestError::failed(Class::Status, "the answer was NXDOMAIN").advising(
                    "give the whole name, such as web.shop.svc.cluster.local, since no search list is used",
                ));
            }
            code => return Err(RequestError::failed(Class::Status, format!("the answer was {code}"))),
        }
        let wanted = self.question.query_type;
        let is_of_name = message.answers.iter().any(|record| record.name == self.question.name);
        if !is_of_name || !message.answers.iter().any(|record| record.record_type() == wanted) {
            return Err(RequestError::failed(Class::Body, format!("the answer has no {wanted} record for the name")));
        }
        let values = || message.answers.iter().map(value);
        match self.answers.iter().find(|expected| !values().any(|value| value == **expected)) {
            None => Ok(None),
            Some(missing) => {
                let found = clipped(&printable(&some_of(values(), 3)), 200);
                Err(RequestError::failed(Class::Body, format!("the answer has {found}, and not {missing}")))
            }
        }
    }

    pub fn describe(&self, settings: &playbook::Dns) -> Description {
        let record_type = self.question.query_type;
        // A name from a variable is not recorded.
        let name = settings.name.as_ref().map(|name| format!(" {}", normal(&name.to_ascii()))).unwrap_or_default();
        Description {
            method: format!("{record_type}{name} over {} from", if settings.over_tcp { "TCP" } else { "UDP" }),
            expect: match self.answers.as_slice() {
                [] => format!("any {record_type} record"),
                answers => format!("an answer with {}", some_of(answers, 5)),
            },
            expectation: Some(Expectation { answers: self.answers.clone(), ..Expectation::default() }),
        }
    }
}

/// A message's id, from its first bytes.
pub fn id_of(bytes: &[u8]) -> Option<u16> {
    bytes.first_chunk().copied().map(u16::from_be_bytes)
}

pub fn no_answer() -> RequestError {
    RequestError::failed(Class::Body, "what came is no DNS answer to the query")
}

fn value(record: &Record) -> String {
    normal(&record.data.to_string())
}

/// One spelling for each address and name.
fn normal(value: &str) -> String {
    value.parse::<IpAddr>().map_or_else(|_| value.trim_end_matches('.').to_lowercase(), |address| address.to_string())
}
