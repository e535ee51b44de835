"""Intel's unmodified driver, compiler and oneDNN, over the stand-in for the kernel (xe/xe.h)."""

import shutil
import subprocess
from pathlib import Path

from harness import BUILD, DEPS, ROOT

ONEDNN = DEPS / "onednn"
TRITON_XPU = DEPS / "triton-xpu"
B70 = "8086:e223"
FIRST_BUS = 3
LAUNCH_US = 50


def card_uuid(index):
    return f"868023e2-0000-0000-{FIRST_BUS + index:02x}00-000000000000"


def device(index=0):
    return {"backend": "xpu", "uuid": card_uuid(index), "name": "B70", "pci_id": B70}


def ocloc():
    return Path(subprocess.check_output([ROOT / "scripts" / "fetch-ocloc"], text=True).strip())


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{content}\n")


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def add_card(root, index, bar_bytes):
    """What Linux shows of a card. The readings are made up."""
    address = f"0000:{FIRST_BUS + index:02x}:00.0"
    place = f"devices/pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0/{address}"
    clocks = dict.fromkeys(("act", "cur", "max", "rp0"), 2800)
    clocks |= dict.fromkeys(("min", "rpe", "rpn"), 400)
    reasons = ("status", "reason_pl1", "reason_pl2", "reason_pl4", "reason_thermal")
    files = {"class": "0x030000", "vendor": "0x8086", "device": "0xe223", "uevent": "DRIVER=xe"}
    files["resource"] = f"0x4000000000 {0x4000000000 + bar_bytes - 1:#x} 0x14220c"
    files |= {f"tile0/gt0/freq0/{name}_freq": mhz for name, mhz in clocks.items()}
    files |= {f"tile0/gt0/freq0/throttle/{name}": 0 for name in reasons}
    write_files(root / "sys" / place, files)
    for node in (f"card{index}", f"renderD{128 + index}"):
        link(root / "sys" / place / "drm" / node / "device", f"../../../{address}")
        link(root / "sys/class/drm" / node, f"../../{place}/drm/{node}")
    link(root / "sys/bus/pci/devices" / address, f"../../../{place}")
    write_files(
        root / "dev/dri", {f"by-path/pci-{address}-render": "", f"renderD{128 + index}": ""}
    )


class Stack:
    """Copies of the programs that run under the newer C library which the driver needs."""

    def __init__(self, folder):
        self.folder = folder
        self.ocloc = ocloc()
        self.libraries = self.ocloc.parents[1] / "root/usr/lib/x86_64-linux-gnu"
        self.path = f"{self.ocloc.parent}:/usr/bin:/bin"
        link(folder / "share", BUILD / "share")
        self.tunefleet, self.native = map(self.program, ("tunefleet", "tunefleet-native"))

    def program(self, name):
        copy = Path(shutil.copy(BUILD / name, self.folder))
        loader = ["--set-interpreter", self.libraries / "ld-linux-x86-64.so.2"]
        search = ["--force-rpath", "--set-rpath", f"{self.libraries}:/usr/lib/x86_64-linux-gnu"]
        subprocess.run(["patchelf", *loader, *search, copy], check=True)
        return copy

    def with_onednn(self, scratch):
        """oneDNN asks Intel's OpenCL driver about the card."""
        write_files(scratch, {"icd/intel.icd": self.libraries / "intel-opencl/libigdrcl.so"})
        return {"TUNEFLEET_ONEDNN": ONEDNN, "OCL_ICD_VENDORS": scratch / "icd"}

    def environment(self, scratch, cards=1, small_bar=False, **more):
        root = scratch / "host"
        shutil.rmtree(root, ignore_errors=True)
        for index in range(cards):
            add_card(root, index, 256 << 20 if small_bar else 32 << 30)
        return {
            "PATH": self.path,
            "LD_PRELOAD": BUILD / "libxe_stand_in.so",
            "XE_ROOT": root,
            "XE_LAUNCHES": scratch / "launches",
            **({"XE_SMALL_BAR": 1} if small_bar else {}),
            "ZE_ENABLE_ALT_DRIVERS": self.libraries / "libze_intel_gpu.so.1",
            "CUDA_VISIBLE_DEVICES": "",
            "NEO_CACHE_PERSISTENT": 0,
            # The driver copies memory with kernels, which do not run here, unless told otherwise.
            "NEOReadDebugKeys": 1,
            "ExperimentalForceCopyThroughLock": 1,
            # AddressSanitizer allows neither deep binding nor, by default, a preloaded library.
            "DisableDeepBind": 1,
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0:alloc_dealloc_mismatch=0",
            **more,
        }
