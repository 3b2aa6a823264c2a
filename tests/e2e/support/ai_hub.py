"""Publishes releases of AI Hub's models on a `Hub`, in the documents that Qualcomm's own classes write."""

from support import qualcomm


class Release:
    def __init__(self, hub, name="latest", lists_chipsets=True):
        self.hub, self.name = hub, name
        fields = ("aliases", "marketing_name", "htp_version", "soc_model")
        chipsets = [
            {"name": name} | {field: chipset[field] for field in fields}
            for name, chipset in qualcomm.chipsets().items()
            if lists_chipsets
        ]
        platform = self.publish(
            "platform.json", qualcomm.messages("platform").PlatformInfo(chipsets=chipsets)
        )
        self.manifest = qualcomm.messages("manifest").ReleaseManifest(platform_url=platform)
        self.publish("manifest.json", self.manifest)

    def publish(self, name, content):
        """Gives the URL of a file, which is bytes or a document."""
        from google.protobuf.json_format import MessageToJson

        path = f"/assets/releases/{self.name}/{name}"
        is_file = isinstance(content, bytes)
        self.hub.assets[path] = (
            content if is_file else MessageToJson(content, preserving_proto_field_name=True).encode()
        )
        return self.hub.url + path

    def add(self, model, display_name, assets):
        entry = self.manifest.models.add(id=model, display_name=display_name)
        entry.supported_runtimes.extend(sorted({asset["runtime"] for asset in assets}))
        if assets:
            document = qualcomm.messages("release_assets").ModelReleaseAssets(model_id=model, assets=assets)
            entry.manifest_urls.release_assets = self.publish(f"{model}/release-assets.json", document)
        self.publish("manifest.json", self.manifest)

    def add_real(self, model, url):
        """One of Qualcomm's models, with an asset for each way that they have measured it."""
        devices = qualcomm.data("devices_and_chipsets.yaml")["devices"]
        ways = {
            (None if runtime == "geniex_llamacpp" else devices[device]["chipset"], runtime, precision)
            for precision, measured in qualcomm.data(f"models/{model}/perf.yaml")["precisions"].items()
            for component in measured["components"].values()
            for device, runtimes in component["performance_metrics"].items()
            for runtime in runtimes
        }
        name = qualcomm.data(f"models/{model}/manifest.yaml")["name"]
        self.add(model, name, [asset(url, *way) for way in sorted(ways, key=str)])


def asset(url, chipset, runtime="genie", precision="w4a16", qairt="2.45.0.260326154327"):
    return {
        "download_url": url,
        "chipset": chipset,
        "runtime": f"RUNTIME_{runtime.upper()}",
        "precision": f"PRECISION_{precision.upper()}",
        "tool_versions": {"qairt": qairt},
    }
