//! The rules, what each needs to have read, and the findings that they gather.

use std::collections::BTreeSet;

use crate::finding::Finding;
use crate::objects::Meta;

pub const ACCEPT_ANNOTATION: &str = "gameday.dev/accept";

#[derive(Default)]
pub struct Findings {
    pub open: Vec<Finding>,
    pub accepted: Vec<Finding>,
    pub not_checked: BTreeSet<(&'static str, String)>,
}

impl Findings {
    pub fn add(&mut self, about: &Meta, finding: Finding) {
        let accepted = about.annotation(ACCEPT_ANNOTATION).unwrap_or_default();
        let is_accepted = accepted.split(',').any(|rule| rule.trim() == finding.rule);
        if is_accepted { &mut self.accepted } else { &mut self.open }.push(finding);
    }

    pub fn skip(&mut self, rule: &'static str, reason: String) {
        self.not_checked.insert((rule, reason));
    }
}
