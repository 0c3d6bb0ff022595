//! A file's bytes as text, however an editor or a shell saved it.

use super::document::Position;
use super::error::PlaybookError;

pub fn text_of(bytes: &[u8]) -> Result<String, PlaybookError> {
    // YAML's own rule: without a byte order mark, the first character is ASCII and its zeros tell.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => return Err(PlaybookError::new("is UTF-32 or binary; save it as UTF-8")),
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?.to_owned(),
    };
    // DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n");
    for (index, line) in text.lines().enumerate() {
        let at = |column: usize| Position { line: index + 1, column: column + 1 };
        if let Some(column) = line.chars().position(|c| c.is_ascii_control() && c != '\t') {
            return Err(PlaybookError::at(at(column), "holds a control character; a playbook is plain text"));
        }
        if let Some(column) = line.chars().take_while(|c| c.is_whitespace()).position(|c| !c.is_ascii()) {
            return Err(PlaybookError::at(
                at(column),
                "is indented with a no-break space; retype it with plain spaces",
            ));
        }
    }
    Ok(text)
}

fn utf8(bytes: &[u8]) -> Result<&str, PlaybookError> {
    str::from_utf8(bytes).map_err(|error| {
        let lines = || bytes[..error.valid_up_to()].split(|byte| *byte == b'\n');
        let position = Position { line: lines().count(), column: lines().next_back().map_or(0, <[u8]>::len) + 1 };
        PlaybookError::at(position, "is not UTF-8 or UTF-16; save the file as UTF-8")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, PlaybookError> {
    let (pairs, rest) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok();
    text.filter(|_| rest.is_empty()).ok_or_else(|| PlaybookError::new("is binary or damaged UTF-16; save it as UTF-8"))
}
