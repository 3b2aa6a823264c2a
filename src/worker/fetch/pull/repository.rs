//! Pulls from Hugging Face or ModelScope: a repository's GGUF files, or else its safetensors, which are imported.

use super::publish::{publish_files, publish_import};
use crate::{
    shared::{
        device::Target,
        store::{
            HubModel, LocalModel, Store, StoreError,
            local_store::Locked,
            manifest::Manifest,
            peft, projector,
            role::Role,
            variant::{self, Variant},
        },
    },
    worker::fetch::{
        client::RemoteFile,
        download::{download, remaining},
        hubs::{HuggingFace, ModelScope, Repository},
        import::{Checkpoint, GENERATION_CONFIG, Import},
        room,
    },
};

pub(super) fn from_hugging_face(
    store: &Store,
    locked: &Locked,
    wanted: &HubModel,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let quant = wanted.quant.as_deref();
    let snapshots =
        store.foreign.snapshots(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
    for (repository, snapshot) in snapshots {
        // A snapshot holds only the files that someone asked for, so the hub may have more.
        let checkpoint = Checkpoint::in_folder(&snapshot);
        if let (true, Ok(import)) = (checkpoint.is_whole(), Import::plan(&checkpoint, quant)) {
            let revision = snapshot.file_name().unwrap_or_default().to_string_lossy();
            // Without that file they are not known yet, and the hub is asked for them later.
            let defaults = (import.embeds() || checkpoint.has(GENERATION_CONFIG)).then(|| import.defaults());
            let manifest = Manifest { defaults, ..Manifest::new(&repository, import.quant(), &revision) };
            return publish_import(locked, &import, &checkpoint, manifest);
        }
    }

    let hub = HuggingFace::list(&wanted.repository)?;
    // A repository that was renamed answers under its new name, but must be found by the old.
    let name =
        if hub.name().eq_ignore_ascii_case(&wanted.repository) { hub.name() } else { &wanted.repository };
    Remote { hub: &hub, name, locked }.pull(store, wanted, target)
}

/// `name` is the repository's, without the host.
pub(super) fn from_modelscope(
    store: &Store,
    locked: &Locked,
    wanted: &HubModel,
    name: &str,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    Remote { hub: &ModelScope::list(name)?, name: &wanted.repository, locked }.pull(store, wanted, target)
}

pub(super) struct Remote<'a> {
    pub hub: &'a dyn Repository,
    /// The repository that its models are stored as.
    pub name: &'a str,
    pub locked: &'a Locked,
}

impl Remote<'_> {
    fn pull(&self, store: &Store, wanted: &HubModel, target: &Target) -> Result<LocalModel, StoreError> {
        let quant = wanted.quant.as_deref();
        let variants = variant::listed(&self.hub.files());
        let has_only_heads = variants.iter().all(|variant| variant.role == Role::Head);
        let wants_a_model = wanted.file.is_none() && !target.is_draft;
        if variants.is_empty() && self.is_adapter() {
            let files = self.files(&[peft::WEIGHTS, peft::CONFIG].map(String::from))?;
            let manifest = Manifest::new(self.name, peft::QUANT, self.hub.revision());
            return publish_files(self.locked, self.hub.client(), files, manifest);
        }
        if variants.is_empty() || has_only_heads && wants_a_model && self.checkpoint().has_model() {
            return self.import(quant);
        }
        let variant = variant::choose(variants, (quant, wanted.file.as_deref()), target, self.name)?;
        let mut stored = store.local_store.read(&wanted.repository).into_iter().map(|(_, stored)| stored);
        match stored.find(|stored| stored.quant == variant.quant).map(|stored| stored.model) {
            // A head that is stored was passed over when a model was looked for.
            Some(model) if store.is_file(&model.path, &variant.files[0]) => Ok(model),
            Some(model) if wanted.file.is_some() => {
                Err(StoreError::OtherFile { id: model.id, wanted: variant.files[0].clone() })
            }
            _ => self.download(&variant),
        }
    }

    fn is_adapter(&self) -> bool {
        let checkpoint = self.checkpoint();
        checkpoint.has(peft::CONFIG) && checkpoint.has(peft::WEIGHTS) && !checkpoint.has_model()
    }

    /// Stores the GGUF file that a URL named, with its projector, as the quantisation `quant`.
    pub(super) fn pull_file(
        &self,
        file: &HubModel,
        quant: &str,
        target: &Target,
    ) -> Result<LocalModel, StoreError> {
        let wanted = (file.quant.as_deref().or(Some(quant)), file.file.as_deref());
        let variant = variant::choose(variant::listed(&self.hub.files()), wanted, target, &file.repository)?;
        self.download(&Variant { quant: quant.into(), ..variant })
    }

    fn download(&self, variant: &Variant) -> Result<LocalModel, StoreError> {
        let names = Vec::from_iter(self.hub.files().into_iter().map(|(name, _)| name));
        let files =
            self.files(variant.files.iter().chain(projector::choose(&names, &variant.files[0], true)))?;
        let hub_path = Some(variant.files[0].clone()).filter(|path| path.contains('/'));
        let manifest = Manifest { hub_path, ..Manifest::new(self.name, &variant.quant, self.hub.revision()) };
        publish_files(self.locked, self.hub.client(), files, manifest)
    }

    fn import(&self, quant: Option<&str>) -> Result<LocalModel, StoreError> {
        let mut checkpoint = self.checkpoint();
        if !checkpoint.has_model() {
            return Err(StoreError::NoModel(self.name.into()));
        }
        let fetch =
            |name: &str| download(self.hub.client(), &self.hub.file(name)?, &self.locked.downloads()?);
        checkpoint.fetch(&checkpoint.description_files(), fetch)?;
        // Whatever cannot be imported is refused here, before the weights are fetched.
        let import = Import::plan(&checkpoint, quant).inspect_err(|_| checkpoint.delete_fetched())?;
        let weights = checkpoint.weight_files()?;
        self.check_room(&import, &checkpoint.spellings(&weights)?)
            .inspect_err(|_| checkpoint.delete_fetched())?;
        checkpoint.fetch(&weights, fetch)?;
        let manifest = Manifest::new(self.name, import.quant(), self.hub.revision());
        let manifest = Manifest { defaults: Some(import.defaults()), ..manifest };
        publish_import(self.locked, &import, &checkpoint, manifest).inspect(|_| checkpoint.delete_fetched())
    }

    /// There must be room for the weights and for their unquantised copy. If room is short after that,
    /// the result takes the place of the download.
    fn check_room(&self, import: &Import, weights: &[String]) -> Result<(), StoreError> {
        let files = self.files(weights)?;
        let dir = self.locked.downloads()?;
        let bytes = files.iter().filter_map(|file| file.size).fold(0, u64::saturating_add);
        room::check(&dir, remaining(&files, &dir).saturating_add(bytes.max(import.result_bytes(bytes))))
    }

    fn files<'n>(&self, names: impl IntoIterator<Item = &'n String>) -> Result<Vec<RemoteFile>, StoreError> {
        names.into_iter().map(|name| self.hub.file(name)).collect()
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint::remote(self.hub.files().into_iter().map(|(name, _)| name))
    }
}
