"""A folder laid out as Linux's sysfs, for machines that have no sensors."""


def write(root, folder, **files):
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (root / folder / "new").write_text(f"{value}\n")
        (root / folder / "new").replace(root / folder / name)


def heat(root, celsius):
    """One zone, which is throttled from 90 degrees."""
    zone = {
        "type": "cpu-0",
        "temp": celsius * 1000,
        "trip_point_0_type": "passive",
        "trip_point_0_temp": 90000,
    }
    write(root, "class/thermal/thermal_zone0", **zone)
    return root
