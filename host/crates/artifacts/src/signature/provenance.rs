//! Helm's `.prov` files: a chart's metadata and the digest of its archive, under a PGP cleartext signature.

use anyhow::{Context, Result, bail, ensure};
use pgp::composed::{CleartextSignedMessage, Deserializable, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp};
use shturval_api::Version;
use shturval_util::{json, text, yaml};

const ARMOR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const NO_KEY: &str = "it holds no PGP public key, as `gpg --export` writes them";

pub type Key = SignedPublicKey;

/// The keys that `gpg --export` has written. Like Helm, it passes over those that it cannot read.
pub fn read_keyring(file: &[u8]) -> Result<Vec<Key>> {
    let keys: Vec<_> = Key::from_reader_many(file).ok().context(NO_KEY)?.0.flatten().collect();
    ensure!(!keys.is_empty(), NO_KEY);
    Ok(keys)
}

/// The keys in a text. Projects publish theirs as one file of several blocks, with prose between them.
pub fn read_armored(file: &[u8]) -> Result<Vec<Key>> {
    let text = read_text(file).ok().context("it is no text; if it is a binary export, name it *.gpg")?;
    let mut keys = Vec::new();
    for block in text.split(ARMOR).skip(1) {
        keys.extend(read_keyring(format!("{ARMOR}{block}").as_bytes())?);
    }
    ensure!(!keys.is_empty(), NO_KEY);
    Ok(keys)
}

/// Without blanks at the end of its lines and after them, which no signature covers and which the parser refuses.
fn read_text(file: &[u8]) -> Result<String> {
    let text = text::decode(file)?;
    Ok(text.trim_end().lines().flat_map(|line| [line.trim_end_matches([' ', '\t']), "\n"]).collect())
}

/// The SHA-256 of this chart's archive, if one of the keys has signed the file.
pub fn signed_digest(keys: &[Key], file: &[u8], name: &str, version: &str) -> Result<String> {
    let parsed = CleartextSignedMessage::from_string(&read_text(file)?);
    let (message, _) = parsed.ok().context("its .prov file is no signed message")?;
    check_signer(keys, &message)?;

    let signed = message.signed_text().replace("\r\n", "\n");
    let (metadata, sums) = signed.split_once("\n...\n").context("its .prov file lists no digest")?;
    let (metadata, sums) = (yaml::parse(metadata)?, yaml::parse(sums)?);
    let (signed_name, signed_version) = (json::text(&metadata["name"]), json::text(&metadata["version"]));
    ensure!(
        signed_name == name && Version::parse(signed_version) == Version::parse(version),
        "its .prov file is that of {signed_name} {signed_version}"
    );
    let digest = json::entries(&sums["files"]).find_map(|(_, sum)| json::text(sum).strip_prefix("sha256:"));
    Ok(digest.context("its .prov file lists no digest")?.into())
}

fn check_signer(keys: &[Key], message: &CleartextSignedMessage) -> Result<()> {
    let mut signers = Vec::new();
    for key in keys {
        let subkey = key.public_subkeys.iter().find(|subkey| message.verify(*subkey).is_ok());
        if subkey.is_some() || message.verify(key).is_ok() {
            signers.push(check_key(key).and_then(|()| subkey.map_or(Ok(()), |subkey| check_subkey(key, subkey))));
        }
    }
    // A key may be there twice, from before and after it was extended. A revocation counts from either copy.
    match signers.into_iter().min_by_key(|signer| signer.as_ref().err().map_or(1, |lapse| *lapse as u8)) {
        Some(Ok(())) => Ok(()),
        Some(Err(Lapse::Revoked)) => bail!("the key that signed its .prov file is revoked"),
        Some(Err(Lapse::Expired)) => bail!("the key that signed its .prov file has expired"),
        None => bail!("its .prov file is signed by another key, or was altered"),
    }
}

/// Why a key no longer counts. The numbers rank these around 1, which stands for a key that does.
#[derive(Clone, Copy)]
enum Lapse {
    Revoked = 0,
    Expired = 2,
}

fn check_key(key: &Key) -> Result<(), Lapse> {
    if !key.details.revocation_signatures.is_empty() {
        return Err(Lapse::Revoked);
    }
    let self_signatures = key.details.users.iter().flat_map(|user| {
        let is_own =
            |signature: &&Signature| signature.verify_certification(&key.primary_key, Tag::UserId, &user.id).is_ok();
        user.signatures.iter().filter(is_own).filter(|it| it.typ() != Some(SignatureType::CertRevocation))
    });
    check_expiry(key.created_at(), self_signatures)
}

fn check_subkey(key: &Key, subkey: &SignedPublicSubKey) -> Result<(), Lapse> {
    let is_revoked = subkey.signatures.iter().any(|it| it.typ() == Some(SignatureType::SubkeyRevocation));
    if is_revoked || subkey.verify_bindings(&key.primary_key).is_err() {
        return Err(Lapse::Revoked);
    }
    check_expiry(subkey.created_at(), subkey.signatures.iter())
}

/// The newest of a key's own signatures says how long it lives. Zero means for ever.
fn check_expiry<'a>(created: Timestamp, signatures: impl Iterator<Item = &'a Signature>) -> Result<(), Lapse> {
    let newest = signatures.max_by_key(|signature| signature.created().map(Timestamp::as_secs));
    let lifetime = newest.and_then(Signature::key_expiration_time).and_then(|it| it.as_secs()).unwrap_or(0);
    let age = Timestamp::now().as_secs().saturating_sub(created.as_secs());
    if lifetime > 0 && age > lifetime { Err(Lapse::Expired) } else { Ok(()) }
}
