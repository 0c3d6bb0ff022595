//! The run as lines of text, folded so that 300 pods read as easily as three.

use std::collections::HashMap;
use std::time::Duration;

use super::result::Moment;
use crate::model::Time;
use crate::text;

const READABLE_LINES: usize = 80;

#[derive(Default)]
pub struct Timeline {
    pub happenings: Vec<Happening>,
}

pub struct Happening {
    pub at: Time,
    pub text: String,
    /// The pod that it happened to. Happenings with a pod and the same text are folded together.
    pub pod: Option<String>,
}

impl Timeline {
    pub fn say(&mut self, at: Time, text: impl Into<String>) {
        self.happenings.push(Happening { at, text: text.into(), pod: None });
    }

    pub fn about(&mut self, at: Time, text: impl Into<String>, pod: &str) {
        self.happenings.push(Happening { at, text: text.into(), pod: Some(pod.to_owned()) });
    }

    /// Folds over ever longer spans until the timeline is short, or cannot get shorter. `extra` is merged in.
    pub fn moments(&self, extra: Vec<(f64, String)>) -> Vec<Moment> {
        let mut span = Duration::from_millis(500);
        loop {
            let mut moments = fold(&self.happenings, span);
            if moments.len() <= READABLE_LINES || span > Duration::from_secs(60) {
                moments.extend(extra.into_iter().map(|(at_s, text)| Moment { at_s, text }));
                moments.sort_by(|a, b| a.at_s.total_cmp(&b.at_s));
                return moments;
            }
            span *= 2;
        }
    }
}

pub fn fold(happenings: &[Happening], span: Duration) -> Vec<Moment> {
    let mut groups: Vec<Vec<&Happening>> = Vec::new();
    let mut latest: HashMap<&str, usize> = HashMap::new();
    for happening in happenings {
        match latest.get(happening.text.as_str()) {
            Some(&group) if happening.pod.is_some() && happening.at - groups[group][0].at <= span => {
                groups[group].push(happening);
            }
            _ => {
                latest.insert(&happening.text, groups.len());
                groups.push(vec![happening]);
            }
        }
    }
    groups.iter().map(|group| Moment { at_s: group[0].at.seconds(), text: line(group) }).collect()
}

fn line(group: &[&Happening]) -> String {
    let first = group[0];
    let pods = text::some_of(group.iter().filter_map(|happening| happening.pod.as_ref()), 3);
    let lasted = (group[group.len() - 1].at - first.at).as_secs_f64();
    match &first.pod {
        None => first.text.clone(),
        Some(_) if lasted < 0.5 => format!("{}: {pods}", first.text),
        Some(_) => format!("{}, over {}: {pods}", first.text, text::seconds(lasted)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_hundred_pods_fold_into_a_page_that_still_counts_them_all() {
        let mut timeline = Timeline::default();
        timeline.say(Time::ZERO, "Step 1 began");
        for pod in 0..300 {
            timeline.about(Time(pod * 400_000), "Pod created", &format!("p{pod}"));
            timeline.about(Time(pod * 400_000 + 1), "Pod ready", &format!("p{pod}"));
        }
        let moments = timeline.moments(Vec::new());
        assert_eq!(moments.len(), 57);
        assert_eq!(moments[0].text, "Step 1 began");
        assert_eq!(moments[1].text, "Pod created, over 4 s: p0, p1, p2 and 8 more");
    }
}
