//! Turns a query into its answer, or into the question to put to an upstream server. No I/O.

use hickory_proto::op::{Edns, Header, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{DNSClass, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};

use super::LARGEST_DATAGRAM;
use super::zone::{self, Found, TTL};
use crate::network::cluster::Cluster;

/// How many aliases are followed. Two Services can name each other.
const LONGEST_CHAIN: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

#[derive(Debug)]
pub enum Reply {
    /// It was no query.
    Nothing,
    Ready(Vec<u8>),
    Ask(Box<Question>),
}

/// An answer that lacks what only an upstream server knows.
#[derive(Debug)]
pub struct Question {
    /// What to send it.
    pub message: Message,
    pub transport: Transport,
    /// With the aliases that have led out of the cluster, if any did.
    answer: Message,
    room: u16,
}

impl Reply {
    pub fn to(bytes: &[u8], transport: Transport, cluster: &Cluster) -> Self {
        let Ok(Header { metadata, counts }) = Header::from_bytes(bytes) else {
            return Self::Nothing;
        };
        let refuse = |code| Self::Ready(failure(metadata.id, metadata.op_code, code));
        // Before the rest is read, since each record's name can take thousands of steps to read.
        match (counts.queries, counts.answers, counts.authorities, counts.additionals) {
            _ if metadata.message_type != MessageType::Query => return Self::Nothing,
            _ if metadata.op_code != OpCode::Query => return refuse(ResponseCode::NotImp),
            (1, 0, 0, 0 | 1) => {}
            _ => return refuse(ResponseCode::FormErr),
        }
        let Ok(message) = Message::from_vec(bytes) else { return Self::Nothing };
        let room = match transport {
            Transport::Udp => message.max_payload().min(LARGEST_DATAGRAM),
            Transport::Tcp => u16::MAX,
        };
        let mut answer = empty_answer(&message);
        let outcome = match &message.queries[..] {
            [query] if !is_ordinary(query) => Ok(ResponseCode::Refused),
            [query] => resolve(cluster, query.clone(), &mut answer),
            _ => Ok(ResponseCode::FormErr),
        };
        match outcome {
            Ok(code) => Self::Ready(encode(answer, code, room)),
            Err(query) => {
                let message = onward(&message, *query, room);
                Self::Ask(Box::new(Question { message, transport, answer, room }))
            }
        }
    }
}

impl Question {
    /// The answer for the pod, given the upstream server's, if one answered.
    pub fn complete(self, upstream: Option<Message>) -> Vec<u8> {
        let Self { mut answer, room, .. } = self;
        let Some(upstream) = upstream else { return encode(answer, ResponseCode::ServFail, room) };
        answer.metadata.authoritative = false;
        answer.metadata.truncation = upstream.metadata.truncation;
        answer.answers.extend(upstream.answers);
        (answer.authorities, answer.additionals) = (upstream.authorities, upstream.additionals);
        encode(answer, upstream.metadata.response_code, room)
    }
}

/// Built from nothing: the upstream server takes it for the node's own, and may trust it as such.
fn onward(asked: &Message, query: Query, room: u16) -> Message {
    let mut message = Message::query();
    message.metadata.recursion_desired = asked.metadata.recursion_desired;
    message.metadata.checking_disabled = asked.metadata.checking_disabled;
    message.queries.push(query);
    message.edns = asked.edns.as_ref().map(|asked| {
        let mut edns = Edns::new();
        edns.set_max_payload(room.min(LARGEST_DATAGRAM)).set_dnssec_ok(asked.flags().dnssec_ok);
        edns
    });
    message
}

fn is_ordinary(query: &Query) -> bool {
    query.query_class() == DNSClass::IN
        && !matches!(query.query_type(), RecordType::AXFR | RecordType::IXFR)
}

fn empty_answer(query: &Message) -> Message {
    let mut answer = Message::response(query.metadata.id, query.metadata.op_code);
    answer.metadata.recursion_desired = query.metadata.recursion_desired;
    answer.metadata.recursion_available = true;
    answer.queries.extend(query.queries.first().cloned());
    answer.edns = query.edns.as_ref().map(|_| {
        let mut edns = Edns::new();
        edns.set_max_payload(LARGEST_DATAGRAM);
        edns
    });
    answer
}

/// Fills in the answer and returns its code, or else the query that is left.
fn resolve(
    cluster: &Cluster,
    mut query: Query,
    answer: &mut Message,
) -> Result<ResponseCode, Box<Query>> {
    answer.metadata.authoritative = true;
    for _ in 0..LONGEST_CHAIN {
        let record = |data| Record::from_rdata(query.name().clone(), TTL, data);
        let code = match zone::look_up(cluster, query.name(), query.query_type()) {
            Found::Elsewhere => return Err(Box::new(query)),
            // A name must not be denied because it has not been heard of yet.
            _ if !cluster.is_complete => break,
            Found::Alias(other) => {
                answer.answers.push(record(RData::CNAME(CNAME(other.clone()))));
                if query.query_type() == RecordType::CNAME {
                    return Ok(ResponseCode::NoError);
                }
                query.set_name(other);
                continue;
            }
            Found::Records(mut records) if !records.is_empty() => {
                // Most clients take the first.
                fastrand::shuffle(&mut records);
                answer.answers.extend(records.into_iter().map(record));
                return Ok(ResponseCode::NoError);
            }
            Found::Records(_) => ResponseCode::NoError,
            Found::NoSuchName => ResponseCode::NXDomain,
        };
        let soa = zone::authority().map(|(owner, data)| Record::from_rdata(owner, TTL, data));
        answer.authorities.extend(soa);
        return Ok(code);
    }
    answer.answers.clear();
    Ok(ResponseCode::ServFail)
}

/// Records for which there is no `room` are left out, and the answer says that some were.
fn encode(mut answer: Message, code: ResponseCode, room: u16) -> Vec<u8> {
    answer.metadata.response_code = code;
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_max_size(room);
    match answer.emit(&mut encoder) {
        Ok(()) => bytes,
        Err(_) => failure(answer.metadata.id, OpCode::Query, ResponseCode::ServFail),
    }
}

fn failure(id: u16, operation: OpCode, code: ResponseCode) -> Vec<u8> {
    Message::error_msg(id, operation, code).to_vec().unwrap_or_default()
}
