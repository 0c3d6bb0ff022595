//! The few shapes that charts are drawn with, and their colours.

use crate::report::document::{Chart, escape};

pub const WIDTH: f64 = 900.0;
pub const MARGIN: f64 = 16.0;
/// The edges of the plot, leaving room for the axes' labels.
pub const LEFT: f64 = 68.0;
pub const RIGHT: f64 = WIDTH - 32.0;

/// A name, and its colour on light and on dark. Blue and vermilion differ for every kind of colour vision.
#[derive(Clone, Copy, PartialEq)]
pub struct Ink(&'static str, &'static str, &'static str);

pub const PAPER: Ink = Ink("paper", "#ffffff", "#0d1117");
pub const TEXT: Ink = Ink("text", "#1f2328", "#e6edf3");
pub const FAINT: Ink = Ink("faint", "#59636e", "#9da7b3");
pub const RULE: Ink = Ink("rule", "#d8dee4", "#30363d");
pub const LINE: Ink = Ink("line", "#0b62a8", "#6cb6ff");
pub const OK: Ink = Ink("ok", "#b9d8f2", "#1d4468");
pub const FAILED: Ink = Ink("failed", "#c44100", "#ff8f57");
const INKS: [Ink; 7] = [PAPER, TEXT, FAINT, RULE, LINE, OK, FAILED];

/// How a shape is filled or stroked.
#[derive(Clone, Copy)]
pub enum Paint {
    Solid(Ink),
    /// Translucent.
    Wash(Ink),
    /// Failed requests.
    Hatched,
    /// Unmeasured time.
    Dotted,
    Line(Ink),
    Dashed(Ink),
    Bold(Ink),
}

/// The part of a label that lies at its position.
#[derive(Clone, Copy)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

/// An SVG that is being drawn.
pub struct Canvas {
    /// The file's name, less its extension. It also keeps ids apart when charts share a page.
    name: String,
    body: String,
}

impl Canvas {
    pub fn new(name: String) -> Self {
        Self { name, body: String::new() }
    }

    pub fn shape(&mut self, path: &str, paint: Paint) {
        let stroke = |Ink(class, light, _)| format!(r#"class="s-{class}" fill="none" stroke="{light}""#);
        let attributes = match paint {
            Paint::Solid(ink) => fill(ink),
            Paint::Wash(ink) => fill(ink) + r#" fill-opacity=".13""#,
            Paint::Hatched => format!(r#"fill="url(#hatch-{})""#, self.name),
            Paint::Dotted => format!(r#"fill="url(#dots-{})""#, self.name),
            Paint::Line(ink) => stroke(ink),
            Paint::Dashed(ink) => stroke(ink) + r#" stroke-dasharray="3 3""#,
            Paint::Bold(ink) => stroke(ink) + r#" stroke-width="1.8" stroke-linejoin="round" stroke-linecap="round""#,
        };
        if !path.is_empty() {
            self.body += &format!("<path {attributes} d=\"{path}\"/>\n");
        }
    }

    pub fn text(&mut self, at: (f64, f64), anchor: Anchor, ink: Ink, text: &str) {
        self.write(at, anchor, &fill(ink), text);
    }

    pub fn strong(&mut self, at: (f64, f64), anchor: Anchor, ink: Ink, text: &str) {
        self.write(at, anchor, &(fill(ink) + r#" font-weight="600""#), text);
    }

    pub fn title(&mut self, text: &str) {
        self.write((MARGIN, 28.0), Anchor::Start, &(fill(TEXT) + r#" font-weight="600" font-size="15""#), text);
    }

    fn write(&mut self, (x, y): (f64, f64), anchor: Anchor, attributes: &str, text: &str) {
        let anchor = match anchor {
            Anchor::Start => "",
            Anchor::Middle => r#" text-anchor="middle""#,
            Anchor::End => r#" text-anchor="end""#,
        };
        self.body += &format!("<text x=\"{x:.1}\" y=\"{y:.1}\"{anchor} {attributes}>{}</text>\n", escape(text));
    }

    /// A rule across the plot, labelled at its left.
    pub fn level(&mut self, y: f64, label: &str) {
        self.shape(&across(LEFT, RIGHT, y), Paint::Line(RULE));
        self.text((LEFT - 8.0, y + 4.0), Anchor::End, FAINT, label);
    }

    /// Keys that end at the plot's right edge, on the line of text at `y`.
    pub fn legend(&mut self, y: f64, keys: &[(Paint, &str)]) {
        let mut x = RIGHT;
        for (paint, label) in keys.iter().rev() {
            x -= text_width(label);
            self.text((x, y), Anchor::Start, FAINT, label);
            let swatch = match paint {
                Paint::Line(_) | Paint::Dashed(_) | Paint::Bold(_) => across(x - 21.0, x - 5.0, y - 4.0),
                _ => rectangle((x - 21.0, x - 5.0), (y - 10.0, y + 1.0)),
            };
            self.shape(&swatch, *paint);
            x -= 34.0;
        }
    }

    pub fn finish(self, height: f64, description: String) -> Chart {
        let dark = INKS.map(|Ink(class, _, dark)| format!(".f-{class}{{fill:{dark}}}.s-{class}{{stroke:{dark}}}"));
        let svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" role="img" aria-label="{label}" font-family="system-ui,Helvetica,Arial,sans-serif" font-size="12">
<style>@media (prefers-color-scheme:dark){{{dark}}}</style>
<defs>
<pattern id="hatch-{name}" width="6" height="6" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect {failed} width="6" height="6"/><rect {paper} width="1" height="6" fill-opacity=".7"/></pattern>
<pattern id="dots-{name}" width="4" height="4" patternUnits="userSpaceOnUse"><rect {paper} width="4" height="4"/><circle {faint} cx="2" cy="2" r="1"/></pattern>
</defs>
<rect {paper} width="{WIDTH}" height="{height}" rx="8"/>
<rect class="s-rule" fill="none" stroke="{rule}" x=".5" y=".5" width="{inner_width}" height="{inner_height}" rx="8"/>
{body}</svg>
"#,
            label = escape(&description),
            dark = dark.concat(),
            name = self.name,
            failed = fill(FAILED),
            paper = fill(PAPER),
            faint = fill(FAINT),
            rule = RULE.1,
            inner_width = WIDTH - 1.0,
            inner_height = height - 1.0,
            body = self.body,
        );
        Chart { file: format!("{}.svg", self.name), description, svg }
    }
}

/// The light colour is an attribute, for viewers that ignore style sheets.
fn fill(Ink(class, light, _): Ink) -> String {
    format!(r#"class="f-{class}" fill="{light}""#)
}

pub fn rectangle((left, right): (f64, f64), (top, bottom): (f64, f64)) -> String {
    format!("M{left:.1} {top:.1}H{right:.1}V{bottom:.1}H{left:.1}z")
}

pub fn across(left: f64, right: f64, y: f64) -> String {
    format!("M{left:.1} {y:.1}H{right:.1}")
}

pub fn upright(x: f64, top: f64, bottom: f64) -> String {
    format!("M{x:.1} {top:.1}V{bottom:.1}")
}

/// A generous guess, since the viewer picks the font.
pub fn text_width(text: &str) -> f64 {
    console::measure_text_width(text) as f64 * 6.9
}

/// A line of labels, of which any that would overlap an earlier one is left out.
#[derive(Default)]
pub struct Lane {
    taken: Vec<(f64, f64)>,
}

impl Lane {
    /// Where a label that would like to start at `x` can start.
    pub fn place(&mut self, x: f64, label: &str) -> Option<f64> {
        let width = text_width(label);
        let left = x.min(WIDTH - MARGIN - width).max(MARGIN);
        let free = self.taken.iter().all(|(from, to)| left + width + 4.0 < *from || left > to + 4.0);
        free.then(|| {
            self.taken.push((left, left + width));
            left
        })
    }
}
