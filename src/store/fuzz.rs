//! What the fuzz targets run: edits to a small store, which is then read in every way there is.
//!
//! An edit to a record gets a right checksum, or it would never reach the decoder. Such a store may
//! say anything, but nothing may panic. An edit to raw bytes must also never give wrong data.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bincode::Encode;
use bincode::enc::Encoder;
use bincode::enc::write::Writer;
use bincode::error::EncodeError;

use super::disk::sim::SimDisk;
use super::disk::{Mode, SyncPoint, Volume};
use super::folder::{Folder, SNAPSHOT};
use super::format::{Header, Kind, Unsealed, scan};
use super::{Result, Store, StoreSettings, inspect, recovery};
use crate::model::{AttrType, FlowFile, Order};

const ROOT: &str = "/store";

static SAMPLE: LazyLock<SimDisk> = LazyLock::new(|| {
    let disk = SimDisk::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-1/store");
    copy(&fixture, &disk.volume(), Path::new(ROOT)).expect("the fixture can be read");
    disk
});

/// Copies a real file or folder to `volume`, durably.
pub(super) fn copy(from: &Path, volume: &Volume, to: &Path) -> Result<()> {
    let real = Volume::real();
    if !from.is_dir() {
        let bytes = real.open(from, Mode::Read)?.read_all()?;
        let file = volume.open(to, Mode::Create)?;
        return file.write_at(&bytes, 0).and_then(|()| file.sync(SyncPoint::Data));
    }
    volume.create_folders(to)?;
    real.list(from)?.iter().try_for_each(|name| copy(&from.join(name), volume, &to.join(name)))?;
    volume.sync_folder(to, SyncPoint::DataFolder)
}

/// Edits frames of the log.
pub fn frames(input: &[u8]) {
    edit_records(input, |folder| {
        let name = folder.segments()?[0];
        Ok((folder.segment_path(name), name.salt, Kind::Log))
    });
}

/// Edits blocks of the snapshot.
pub fn snapshot(input: &[u8]) {
    edit_records(input, |folder| {
        let path = folder.root.join(SNAPSHOT);
        let file = folder.volume.open_recorded(&path)?;
        let salt = folder.salt(recovery::read_header(&file, Kind::Snapshot)?.number);
        Ok((path, salt, Kind::Snapshot))
    });
}

/// Edits blocks of a swap file.
pub fn swap(input: &[u8]) {
    let Some((which, input)) = input.split_first() else { return };
    edit_records(input, |folder| {
        let files = folder.files(Kind::Swap)?;
        let file = files[usize::from(*which) % files.len()];
        Ok((folder.path(Kind::Swap, file), folder.salt(file), Kind::Swap))
    });
}

/// Edits any file's bytes, which tests headers, envelopes and content.
pub fn bytes(input: &[u8]) {
    static WHOLE: LazyLock<Vec<Read>> =
        LazyLock::new(|| read_all(&SAMPLE.after_kill()).expect("the fixture is whole"));
    let disk = SAMPLE.after_kill();
    let mut files = SAMPLE.files(Path::new(ROOT));
    edit(input, &mut Vec::from_iter(files.iter_mut().map(|(_, bytes)| bytes)));
    // Without the mark, damage to the log's end cannot be told from a power cut.
    for (path, edited) in files.into_iter().filter(|(path, _)| !path.ends_with("mark")) {
        disk.tamper(&path, |bytes| *bytes = edited);
    }
    if let Ok(all) = read_all(&disk.after_kill()) {
        assert!(all == *WHOLE, "wrong data and no diagnosis");
    }
    if inspect::salvage(&disk.volume(), Path::new(ROOT)).is_ok() {
        read_all(&disk).expect("a salvaged store can be read");
    }
}

/// Applies `input` as edits: which piece, where, how many bytes go, how many come, and those bytes.
fn edit(mut input: &[u8], pieces: &mut [&mut Vec<u8>]) {
    while let Some((&[which, high, low, gone, come], rest)) = input.split_first_chunk() {
        let new;
        (new, input) = rest.split_at(rest.len().min(come.into()));
        let piece = &mut pieces[usize::from(which) % pieces.len()];
        let at = usize::from(u16::from_be_bytes([high, low])) % (piece.len() + 1);
        let end = piece.len().min(at + usize::from(gone));
        piece.splice(at..end, new.iter().copied());
    }
}

struct Payload(Vec<u8>);

impl Encode for Payload {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        encoder.writer().write(&self.0)
    }
}

fn edit_records(input: &[u8], choose: impl FnOnce(&Folder) -> Result<(PathBuf, u64, Kind)>) {
    static FOLDER: LazyLock<std::sync::Arc<Folder>> = LazyLock::new(|| {
        recovery::read(SAMPLE.volume(), ROOT.into()).expect("the fixture is whole").folder
    });
    let disk = SAMPLE.after_kill();
    let (path, salt, kind) = choose(&FOLDER).expect("it is there");
    disk.tamper(&path, |file| {
        let blocks = scan(file, salt, 0).filter_map(|(_, block)| block);
        let mut blocks =
            Vec::from_iter(blocks.map(|it| (it.number, it.synced, it.payload.to_vec())));
        edit(input, &mut Vec::from_iter(blocks.iter_mut().map(|(.., payload)| payload)));
        file.truncate(Header::BYTES);
        for (number, synced, payload) in blocks {
            let number = if kind == Kind::Log { number } else { file.len() as u64 };
            let mut block = Unsealed::new(&Payload(payload), 0).expect("it is small");
            file.extend_from_slice(block.seal(number, synced, salt));
        }
    });
    let _ = read_all(&disk.after_kill());
    let _ = inspect::usage(&disk.volume(), Path::new(ROOT));
    let _ = inspect::salvage(&disk.volume(), Path::new(ROOT)).and_then(|_| read_all(&disk));
}

/// A FlowFile with its queue and its bytes.
type Read = (String, FlowFile, Vec<u8>);

/// Opens the store, takes everything from it and puts it back, and closes it.
fn read_all(disk: &SimDisk) -> Result<Vec<Read>> {
    let settings = StoreSettings { disk_reserve: 0, ..StoreSettings::default() };
    let store = Store::open(disk.volume(), Path::new(ROOT), settings)?;
    let mut all = Vec::new();
    let order =
        Order::Attribute { name: "rank".into(), compare_as: AttrType::Int, descending: true };
    for status in store.queues() {
        let queue = store.queue(&status.name, order.clone(), 1000)?;
        for flowfile in store.take_all(&queue)?.all() {
            let (flowfile, _) = flowfile?;
            let mut bytes = Vec::new();
            store.reader().each_chunk(&flowfile.content, |chunk| -> Result<()> {
                bytes.extend_from_slice(chunk);
                Ok(())
            })?;
            all.push((status.name.clone(), flowfile, bytes));
        }
        drop(store.take(&queue, 1000)?);
    }
    if store.queues().iter().any(|status| status.set_aside > 0) {
        return Err(super::Damage::of(ROOT, "a swap file was set aside"));
    }
    store.close().map(|()| all)
}

#[cfg(test)]
mod tests {
    use crate::model::mix;

    #[test]
    fn the_targets_hold_for_random_edits() {
        for target in [super::frames, super::snapshot, super::swap, super::bytes] {
            for seed in 0..100 * crate::store::tests::rounds() {
                let [a, b, c, d, byte, ..] = mix(seed).to_le_bytes();
                target(&[a, b, c, d % 2, 1, byte]);
                target(&[byte, a, b, c, 1, 1, d]);
                target(&[&[a, b, c, 1, 9, 0xfd][..], &[0xff; 8]].concat());
            }
        }
    }
}
