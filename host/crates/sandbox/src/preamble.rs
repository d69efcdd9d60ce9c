//! What can be told about a component without compiling its code.

use anyhow::{Result, bail};
use wasmparser::{Parser, Payload};

/// The id of a custom section, which has no effect.
const CUSTOM_SECTION: u8 = 0;

/// The component up to its first module, which is a component too. Toolchains put all imports there.
///
/// It ends in `digest`, so that it is new to Wasmtime's cache. Only a new entry makes that evict old ones, and the
/// compiler's process does not live long enough for it.
pub(super) fn preamble(component: &[u8], digest: &str) -> Result<Vec<u8>> {
    if Parser::is_core_wasm(component) {
        bail!("it is a core module, not a component; build it with `plugin build`");
    }
    if !Parser::is_component(component) {
        bail!("it is not a WebAssembly component");
    }
    let mut end = 0;
    // The compiler says what is wrong with the rest.
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        end = match payload {
            Payload::Version { range, .. } => range.end,
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => break,
            section => section.as_section().map_or(end, |(_, range)| range.end),
        };
    }
    let name_length = digest.len() as u8;
    Ok([&component[..end], &[CUSTOM_SECTION, name_length + 1, name_length], digest.as_bytes()].concat())
}
