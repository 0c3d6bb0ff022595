//! The verdict, as a function of the evidence. A run passes only on proof; the lack of a doubt proves nothing.

use super::doubts::{Doubt, DoubtKind, DoubtSubject};
use super::evidence::{Bite, Reach};
use super::log::{FaultId, TargetId};
use crate::model::{DoubtId, Verdict};

/// All that a verdict is drawn from.
#[derive(Debug)]
pub struct Grounds {
    /// An objective was missed.
    pub missed: bool,
    /// Every step was done, and the run came to its end.
    pub finished: bool,
    /// No wait ran out.
    pub settled: Proof<()>,
    /// For each target that a rehearsal did not test at its worst, that no drain could have harmed it.
    pub covered: Vec<Proof<()>>,
    /// Every bystander under an objective was judged.
    pub bystanders: Proof<()>,
    /// The time to an alert was judged wherever it had to be.
    pub alerts: Proof<()>,
    /// The journal is whole.
    pub whole: Proof<()>,
    pub rounds: Vec<RoundEvidence>,
}

/// The evidence of one round.
#[derive(Debug)]
pub struct RoundEvidence {
    /// Some fault touched some target.
    pub touched: Proof<()>,
    pub faults: Vec<FaultEvidence>,
}

/// The evidence of one fault.
#[derive(Debug)]
pub struct FaultEvidence {
    pub fault: FaultId,
    /// The cluster was seen to lose what the fault took.
    pub bit: Proof<Bite>,
    /// One for each target.
    pub trials: Vec<Trial>,
}

/// What one fault shows of one target.
#[derive(Debug)]
pub struct Trial {
    pub target: TargetId,
    /// `None` if the fault did not touch the target.
    pub test: Option<Test>,
    /// Every failure in the fault's time was seen and judged, as a bystander's must be too.
    pub judged: Proof<()>,
    /// An objective was missed, which needs no further proof.
    pub missed: bool,
}

/// The evidence that a fault put a target to the test.
#[derive(Debug)]
pub struct Test {
    /// The target recovered without what the fault took.
    pub did_without: Proof<()>,
    /// Its requests could have seen the harm.
    pub reached: Proof<Reach>,
    /// Nobody else decided the outcome.
    pub undisturbed: Proof<()>,
}

/// What shows that a condition holds, or else the doubts about it.
#[derive(Debug, Clone)]
pub struct Proof<T>(Result<T, Vec<Doubt>>);

/// A measured miss stands however the run ended. Anything else passes only if every condition is shown.
pub fn verdict(grounds: &Grounds) -> Verdict {
    if grounds.missed {
        Verdict::Fail
    } else if !grounds.finished {
        Verdict::Aborted
    } else if grounds.is_earned() {
        Verdict::Pass
    } else {
        Verdict::Inconclusive
    }
}

impl Grounds {
    fn is_earned(&self) -> bool {
        let Self { missed: _, finished: _, settled, covered, bystanders, alerts, whole, rounds } = self;
        settled.holds()
            && covered.iter().all(Proof::holds)
            && bystanders.holds()
            && alerts.holds()
            && whole.holds()
            && !rounds.is_empty()
            && rounds.iter().all(RoundEvidence::is_earned)
    }

    pub fn faults(&self) -> impl Iterator<Item = &FaultEvidence> {
        self.rounds.iter().flat_map(|round| &round.faults)
    }

    /// The doubts that a reader needs. A miss answers those about the test, and a stop explains why faults did nothing.
    pub fn doubts(&self) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        for round in &self.rounds {
            for fault in &round.faults {
                let is_answered = !self.finished || fault.trials.iter().any(|trial| trial.missed);
                // Pods that went on answering make even a miss smaller than a death's would be.
                let outlives_a_miss = |doubt: &Doubt| matches!(doubt.kind, DoubtKind::PodsStillAnswered { .. });
                doubts.extend(fault.bit.doubts().iter().filter(|doubt| !is_answered || outlives_a_miss(doubt)));
                for trial in &fault.trials {
                    if let Some(test) = trial.test.as_ref().filter(|_| !trial.missed) {
                        doubts.extend(test.did_without.doubts());
                        doubts.extend(test.reached.doubts());
                        doubts.extend(test.undisturbed.doubts());
                    }
                    doubts.extend(trial.judged.doubts());
                }
            }
            if self.finished && !self.missed {
                doubts.extend(round.touched.doubts());
            }
        }
        if !self.missed {
            doubts.extend(self.settled.doubts());
            doubts.extend(self.covered.iter().filter(|_| self.finished).flat_map(Proof::doubts));
            doubts.extend(self.bystanders.doubts());
            doubts.extend(self.alerts.doubts());
        }
        doubts.extend(self.whole.doubts());
        doubts.into_iter().cloned().collect()
    }
}

impl RoundEvidence {
    fn is_earned(&self) -> bool {
        let is_tested = |fault: &FaultEvidence| fault.trials.iter().any(|trial| fault.has_tested(trial));
        self.touched.holds() && self.faults.iter().any(is_tested) && self.faults.iter().all(FaultEvidence::is_earned)
    }
}

impl FaultEvidence {
    fn is_earned(&self) -> bool {
        let is_sound = |Test { did_without, reached, undisturbed }: &Test| {
            did_without.holds() && reached.holds() && undisturbed.holds()
        };
        self.bit.holds()
            && self.trials.iter().all(|trial| trial.judged.holds() && trial.test.as_ref().is_none_or(is_sound))
    }

    /// Whether it put a target to the test at all.
    pub fn has_tested(&self, trial: &Trial) -> bool {
        self.bit.holds() && trial.test.is_some()
    }
}

impl Trial {
    /// The first doubt, of those not accepted, about a test of the target.
    pub fn open_doubt(&self) -> Option<&Doubt> {
        let Test { did_without, reached, undisturbed } = self.test.as_ref()?;
        let all = [did_without.doubts(), reached.doubts(), undisturbed.doubts(), self.judged.doubts()];
        all.into_iter().flatten().find(|doubt| !doubt.accepted)
    }
}

impl<T> Proof<T> {
    /// Takes what was found, and marks the doubts that `accept` waives.
    pub fn new(found: Result<T, Vec<DoubtKind>>, about: DoubtSubject, accept: &[DoubtId]) -> Self {
        let doubt = |kind: DoubtKind| Doubt { about, accepted: kind.id().is_waived_by(accept), kind };
        Self(found.map_err(|kinds| kinds.into_iter().map(doubt).collect()))
    }

    /// Whether the condition is shown, or every doubt about it is accepted. With neither proof nor doubt it is not.
    pub fn holds(&self) -> bool {
        match &self.0 {
            Ok(_) => true,
            Err(doubts) => !doubts.is_empty() && doubts.iter().all(|doubt| doubt.accepted),
        }
    }

    pub fn shown(&self) -> Option<&T> {
        self.0.as_ref().ok()
    }

    fn doubts(&self) -> &[Doubt] {
        self.0.as_ref().err().map_or(&[], Vec::as_slice)
    }
}
