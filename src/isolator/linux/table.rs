//! gameday's own nftables table, by netlink. It belongs to its socket, and the kernel removes it when that closes.

use std::ffi::CStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use netlink_bindings::nftables::{
    Chained, CmpOps, FibFlags, MetaKeys, Nfgenmsg, ObjData, ObjectType, PayloadBase, PushExprListAttrs, Registers,
    Request, SetFlags, TableFlags, VerdictCode,
};
use netlink_bindings::traits::Pusher;
use netlink_socket2::NetlinkSocket;

use super::ruleset::{Action, Chain, Direction, Test};

const TABLE: &CStr = c"gameday";
/// It holds both address families while the isolation is in force, each with a timeout.
const ARMED: &CStr = c"armed";
const COUNTER: &CStr = c"for_pods";
const REGISTER: u32 = Registers::Reg1 as u32;

// From the kernel's headers. The bindings lack these, or number them wrongly.
const NFNL_SUBSYS_NFTABLES: u16 = 10;
const NFPROTO_INET: u8 = 1;
const NFPROTO_IPV4: u8 = 2;
const NFPROTO_IPV6: u8 = 10;
const NF_INET_PRE_ROUTING: u32 = 0;
const NF_INET_POST_ROUTING: u32 = 4;
const NFT_FIB_RESULT_ADDRTYPE: u32 = 3;
const RTN_UNICAST: u32 = 1;
/// How `nft` is to show the set's keys.
const TYPE_NF_PROTO: u32 = 2;

pub struct Table {
    socket: NetlinkSocket,
}

impl Table {
    pub fn new() -> Self {
        Self { socket: NetlinkSocket::new() }
    }

    /// Makes the table and all that is in it, at once or not at all. It fails if there is one of that name.
    pub fn create(&mut self, chains: &[Chain]) -> Result<()> {
        self.transact(|batch| {
            let table = batch.request().set_create().set_excl().op_newtable_do(&inet());
            table.into_encoder().push_name(TABLE).push_flags(TableFlags::Owner as u32);
            let set = batch.request().set_create().op_newset_do(&inet()).into_encoder();
            let set = set.push_table(TABLE).push_name(ARMED).push_id(1).push_flags(SetFlags::Timeout as u32);
            set.push_key_type(TYPE_NF_PROTO).push_key_len(1);
            let counter = batch.request().set_create().op_newobj_do(&inet()).into_encoder();
            counter.push_table(TABLE).push_name(COUNTER).nested_data_counter();
            chains.iter().for_each(|chain| add_chain(batch, chain));
        })
    }

    /// Has the rules drop packets for this long from now, or with `None` no longer.
    pub fn set_armed(&mut self, time: Option<Duration>) -> Result<()> {
        self.transact(|batch| {
            // Before Linux 6.12, adding an element again leaves its timeout as it was.
            batch.request().op_delsetelem_do(&inet()).encode().push_table(TABLE).push_set(ARMED);
            let Some(time) = time else { return };
            let mut request = batch.request().set_create().op_newsetelem_do(&inet());
            let mut elements = request.encode().push_table(TABLE).push_set(ARMED).nested_elements();
            for family in [NFPROTO_IPV4, NFPROTO_IPV6] {
                let element = elements.nested_elem().nested_key().push_value(&[family]).end_nested();
                // The bindings write this one in the wrong byte order.
                elements = element.push_timeout((time.as_millis() as u64).to_be()).end_nested();
            }
        })
    }

    /// The packets that [`Action::CountAndDrop`] has counted.
    pub fn counted(&mut self) -> Result<u64> {
        let mut request = Request::new().op_getobj_do(&inet());
        request.encode().push_table(TABLE).push_name(COUNTER).push_type(ObjectType::Counter as u32);
        let mut answer = self.socket.request(&request)?;
        let (_, object) = answer.recv_one().map_err(|error| anyhow!("{}", error.as_io_error()))?;
        let ObjData::Counter(counter) = object.get_data()? else { bail!("the kernel gave no counter") };
        Ok(counter.get_packets()?)
    }

    fn transact(&mut self, fill: impl FnOnce(&mut Chained<'static>)) -> Result<()> {
        let mut subsystem = Nfgenmsg::new();
        subsystem.set_res_id(NFNL_SUBSYS_NFTABLES);
        let mut batch = Chained::new(self.socket.reserve_seq(256));
        batch.request().op_batch_begin_do(&subsystem);
        fill(&mut batch);
        batch.request().op_batch_end_do(&subsystem);
        self.socket.request_chained(&batch.finalize())?.recv_all().map_err(|error| anyhow!("{}", error.as_io_error()))
    }
}

fn inet() -> Nfgenmsg {
    Nfgenmsg { nfgen_family: NFPROTO_INET, ..Nfgenmsg::default() }
}

fn add_chain(batch: &mut Chained<'static>, chain: &Chain) {
    // Nearer to the wire than connection tracking and NAT, whoever's they are.
    let (hook, priority) = match chain.direction {
        Direction::In => (NF_INET_PRE_ROUTING, -450),
        Direction::Out => (NF_INET_POST_ROUTING, 450),
    };
    let head = batch.request().set_create().op_newchain_do(&inet()).into_encoder();
    head.push_table(TABLE)
        .push_name(chain.name)
        .push_type(c"filter")
        .nested_hook()
        .push_num(hook)
        .push_priority(priority);
    for rule in &chain.rules {
        let mut request = batch.request().set_create().set_append().op_newrule_do(&inet());
        let mut list = request.encode().push_table(TABLE).push_chain(chain.name).nested_expressions();
        for test in &rule.tests {
            list = add_test(list, *test, chain.direction);
        }
        if rule.action == Action::CountAndDrop {
            let reference = list.nested_elem().nested_data_objref().push_imm_type(ObjectType::Counter as u32);
            list = reference.push_imm_name(COUNTER).end_nested().end_nested();
        }
        let verdict = if rule.action == Action::Accept { VerdictCode::Accept } else { VerdictCode::Drop };
        let immediate = list.nested_elem().nested_data_immediate().push_dreg(Registers::RegVerdict as u32);
        immediate.nested_data().nested_verdict().push_code(verdict as u32);
    }
}

fn add_test<P: Pusher>(list: PushExprListAttrs<P>, test: Test, direction: Direction) -> PushExprListAttrs<P> {
    let (index, kind) = match direction {
        Direction::In => (MetaKeys::Iif, MetaKeys::Iifkind),
        Direction::Out => (MetaKeys::Oif, MetaKeys::Oifkind),
    };
    match test {
        Test::Interface(number) => compare(load_meta(list, index), CmpOps::Eq, &number.to_ne_bytes()),
        Test::OtherInterface(number) => compare(load_meta(list, index), CmpOps::Neq, &number.to_ne_bytes()),
        Test::InterfaceKind(name) => compare(load_meta(list, kind), CmpOps::Eq, format!("{name:\0<16}").as_bytes()),
        Test::Protocol(number) => compare(load_meta(list, MetaKeys::L4Proto), CmpOps::Eq, &[number]),
        Test::SourcePort(port) => has_in_header(list, 0, &port.to_be_bytes()),
        Test::DestinationPort(port) => has_in_header(list, 2, &port.to_be_bytes()),
        Test::IcmpType(kind) => has_in_header(list, 0, &[kind]),
        Test::Forwarded => {
            let route = list.nested_elem().nested_data_fib().push_dreg(REGISTER).push_flags(FibFlags::Daddr as u32);
            let list = route.push_result(NFT_FIB_RESULT_ADDRTYPE).end_nested().end_nested();
            compare(list, CmpOps::Eq, &RTN_UNICAST.to_ne_bytes())
        }
        Test::Armed => {
            let lookup = load_meta(list, MetaKeys::Nfproto).nested_elem().nested_data_lookup();
            // What the bindings call the set's id has the number of the kernel's NFTA_LOOKUP_SREG.
            lookup.push_set(ARMED).push_set_id(REGISTER).end_nested().end_nested()
        }
    }
}

fn load_meta<P: Pusher>(list: PushExprListAttrs<P>, key: MetaKeys) -> PushExprListAttrs<P> {
    list.nested_elem().nested_data_meta().push_dreg(REGISTER).push_key(key as u32).end_nested().end_nested()
}

/// Tests bytes of the TCP, UDP or ICMP header.
fn has_in_header<P: Pusher>(list: PushExprListAttrs<P>, offset: u32, bytes: &[u8]) -> PushExprListAttrs<P> {
    let load = list.nested_elem().nested_data_payload().push_dreg(REGISTER);
    let load = load.push_base(PayloadBase::TransportHeader as u32).push_offset(offset).push_len(bytes.len() as u32);
    compare(load.end_nested().end_nested(), CmpOps::Eq, bytes)
}

fn compare<P: Pusher>(list: PushExprListAttrs<P>, operator: CmpOps, bytes: &[u8]) -> PushExprListAttrs<P> {
    let comparison = list.nested_elem().nested_data_cmp().push_sreg(REGISTER).push_op(operator as u32);
    comparison.nested_data().push_value(bytes).end_nested().end_nested().end_nested()
}
