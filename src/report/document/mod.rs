//! A report's content, apart from its format. Every string in it is text, never markup.

mod html;
mod markdown;
mod terminal;

pub use html::escape;

use crate::text::count;

/// A report's content, apart from the format that it is printed in.
pub struct Document {
    pub(super) title: String,
    pub(super) blocks: Vec<Block>,
}

impl Document {
    pub fn markdown(&self) -> String {
        markdown::render(self)
    }

    /// One file, charts and style included.
    pub fn html(&self) -> String {
        html::render(self)
    }

    pub fn terminal(&self) -> String {
        terminal::render(self)
    }

    pub fn without_charts(mut self) -> Self {
        self.blocks.retain(|block| block.charts().is_empty());
        self
    }

    /// The files that the Markdown refers to.
    pub fn charts(&self) -> impl Iterator<Item = &Chart> {
        self.blocks.iter().flat_map(Block::charts)
    }
}

/// One part of a document, such as a heading, a paragraph or a table.
pub enum Block {
    /// A verdict or a warning, which the eye should find first.
    Banner(Tone, String, Text),
    Section(String),
    Subsection(String),
    Paragraph(Text),
    /// Small print.
    Note(Text),
    List(Vec<Text>),
    Table(Table),
    /// A language and the code.
    Code(&'static str, String),
    Chart(Chart),
    /// Hidden until its title is clicked. It holds charts alone, or none.
    Folded(String, Vec<Block>),
}

impl Block {
    fn charts(&self) -> Vec<&Chart> {
        match self {
            Self::Chart(chart) => vec![chart],
            Self::Folded(_, blocks) => blocks.iter().flat_map(Self::charts).collect(),
            _ => Vec::new(),
        }
    }

    /// Some blocks, folded away if they would crowd the page.
    pub fn folded_if(is_crowded: bool, title: &str, blocks: Vec<Self>) -> Vec<Self> {
        if is_crowded && !blocks.is_empty() { vec![Self::Folded(title.into(), blocks)] } else { blocks }
    }

    /// The same, with the title as their heading where they are not folded.
    pub fn subsection_or_fold(is_crowded: bool, title: &str, blocks: Vec<Self>) -> Vec<Self> {
        if is_crowded { Self::folded_if(true, title, blocks) } else { Self::Subsection(title.into()).over(blocks) }
    }

    /// This heading over some blocks, or nothing if there are none.
    pub fn over(self, blocks: Vec<Self>) -> Vec<Self> {
        if blocks.is_empty() { blocks } else { std::iter::once(self).chain(blocks).collect() }
    }
}

/// A drawn chart, with the name of its file.
pub struct Chart {
    pub file: String,
    pub description: String,
    pub svg: String,
}

/// Rows of text under their column headings.
#[derive(Clone)]
pub struct Table {
    pub columns: Vec<&'static str>,
    pub rows: Vec<Vec<Text>>,
}

impl Table {
    pub fn new(columns: &[&'static str], rows: impl IntoIterator<Item = Vec<Text>>) -> Self {
        Self { columns: columns.to_vec(), rows: rows.into_iter().collect() }
    }

    /// The first rows, and the rest folded away. An empty table is nothing.
    pub fn folded_after(mut self, most: usize, noun: &str) -> Vec<Block> {
        let rest = self.rows.split_off(most.min(self.rows.len()));
        let title = count(rest.len(), &format!("more {noun}"));
        let rest = (!rest.is_empty()).then(|| Block::Folded(title, vec![Block::Table(Self::new(&self.columns, rest))]));
        (!self.rows.is_empty()).then_some(Block::Table(self)).into_iter().chain(rest).collect()
    }

    /// Drops a column that would say the same in every row.
    pub fn without(mut self, column: &str, drop: bool) -> Self {
        if let Some(index) = self.columns.iter().position(|name| drop && *name == column) {
            self.columns.remove(index);
            for row in &mut self.rows {
                row.remove(index);
            }
        }
        self
    }
}

/// How a status should strike the reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Good,
    Bad,
    Doubt,
    Neutral,
}

impl Tone {
    /// Carries the tone where there is no colour.
    fn sign(self) -> &'static str {
        match self {
            Self::Good => "✓",
            Self::Bad => "✗",
            Self::Doubt => "△",
            Self::Neutral => "=",
        }
    }
}

/// A line of text made of styled spans.
#[derive(Clone, Default)]
pub struct Text(Vec<Span>);

/// A piece of text in one style.
#[derive(Clone)]
enum Span {
    Plain(String),
    Strong(String),
    Code(String),
    Status(Tone, String),
    /// A fraction of one.
    Bar(f64),
}

impl Text {
    pub fn strong(text: impl Into<String>) -> Self {
        Self(vec![Span::Strong(text.into())])
    }

    pub fn code(text: impl Into<String>) -> Self {
        Self(vec![Span::Code(text.into())])
    }

    pub fn status(tone: Tone, text: impl Into<String>) -> Self {
        Self(vec![Span::Status(tone, text.into())])
    }

    pub fn bar(fraction: f64) -> Self {
        Self(vec![Span::Bar(if fraction.is_finite() { fraction.clamp(0.0, 1.0) } else { 0.0 })])
    }

    /// Gameday's own advice, which sets commands and keys between backticks.
    pub fn advice(text: &str) -> Self {
        if !text.matches('`').count().is_multiple_of(2) || text.contains("``") {
            return text.into();
        }
        let parts = text.split('`').map(str::to_owned).enumerate();
        Self(parts.map(|(index, part)| if index % 2 == 0 { Span::Plain(part) } else { Span::Code(part) }).collect())
    }

    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl<S: AsRef<str>> From<S> for Text {
    fn from(text: S) -> Self {
        Self(vec![Span::Plain(text.as_ref().to_owned())])
    }
}

/// A table's row, from anything that is text.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::report::document::Text::from($cell)),*] };
}
pub(super) use row;
