"""What `setup condor` prints for each version, and each of doctor's findings about HTCondor."""

import pytest

from condor_rig import PATIENCE, Pool
from harness import GPUTALLY, run, wait_for


@pytest.fixture
def unstarted():
    pool = Pool()
    yield pool
    pool.close()


def pretend(pool, version, more=""):
    pool.configure("20-version", "CONDOR_VERSION = {}\n{}\n".format(version, more))


def test_doctor_names_what_the_stock_settings_lack(unstarted):
    unstarted.configure("20-stock", "use feature:GPUs\n")
    assert set(unstarted.doctor()) == {"no_monitor", "stock_monitor", "no_metrics", "no_hook"}
    assert "REMOVE this pool's `use feature:GPUs`" in unstarted.setup()


def test_doctor_names_each_setting_that_is_spoilt(unstarted):
    pool = unstarted
    pretend(pool, "25.14.1")
    pool.configure("50-gpus", pool.setup())
    assert list(pool.doctor()) == ["hooks"]
    for line, code, words in [
        ("MACHINE_RESOURCE_INVENTORY_GPUs =", "no_discovery", "is not set"),
        ("STARTD_CRON_GPUTALLY_MODE = OneShot", "no_monitor", "_MODE"),
        ("STARTD_CRON_GPUTALLY_METRICS = SUM:GPUs", "monitor_metrics", "alters the figures"),
        ("STARTD_CRON_GPUTALLY_ARGS = --socket /other condor monitor", "other_socket", "/other"),
        ("STARTER_JOB_HOOK_KEYWORD =", "no_hook", "STARTER_JOB_HOOK_KEYWORD"),
        ("GPUTALLY_HOOK_PREPARE_JOB = /gone", "hook_unusable", "/gone"),
        ("STARTER_ALLOW_JOB_PRE_AND_POST_CMD = false", "post_refused", "last periodic figures"),
        ("UPDATE_INTERVAL = 5 * 60", "slow_updates", "condor_status"),
        ("UPDATE_INTERVAL = min({300, 60})", "slow_updates", "condor_status"),
        ("not a setting", "condor_config", "cannot be checked"),
    ]:
        pool.configure("60-spoilt", line + "\n")
        found = pool.doctor()
        assert list(found) == [code] and words in found[code], line


def test_doctor_misses_a_monitor_that_never_calls(unstarted):
    unstarted.configure("50-gpus", unstarted.setup())
    unstarted.daemon.start()
    wait_for(lambda: not unstarted.daemon.health()["condor_monitor"], "its wait", PATIENCE, 1)
    assert list(unstarted.doctor()) == ["monitor_silent"]


WORDS = ["-by-index", "-not-nested", "regexp(", "stringListSubsetMatch", "SUM:GPUsAverage",
         "/condor-prepare", "STARTER_ALLOW", "--alone"]


@pytest.mark.parametrize("version, present", [
    ("8.8.17", ["-by-index", "-not-nested", "regexp(", "SUM:GPUsAverage", "/condor-prepare"]),
    ("9.0.17", ["-not-nested", "regexp(", "/condor-prepare"]),
    ("10.0.9", ["regexp(", "/condor-prepare"]),
    ("23.1.0", ["stringListSubsetMatch", "/condor-prepare"]),
    ("23.2.0", ["stringListSubsetMatch"]),
    ("25.11.0", ["stringListSubsetMatch", "STARTER_ALLOW", "--alone"]),
])
def test_setup_fits_the_version(unstarted, version, present):
    pretend(unstarted, version)
    settings = unstarted.setup()
    assert [word for word in WORDS if word in settings] == present
    unstarted.configure("50-gpus", settings)
    assert list(unstarted.doctor()) == ["hooks"]
    assert unstarted.setup(write=False) == settings


def test_a_version_before_8_8_is_refused(unstarted):
    pretend(unstarted, "8.6.13")
    done = unstarted.daemon.cli("setup", "condor", env=unstarted.env, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "8.6.13 is too old" in done.stderr


def test_no_hook_is_set_until_its_script_exists(unstarted):
    pretend(unstarted, "9.0.17")
    settings = unstarted.setup(write=False)
    assert "--write /etc/gputally" in settings and "HOOK" not in settings
    unstarted.configure("50-gpus", settings)
    assert list(unstarted.doctor()) == ["no_hook"]


def test_the_script_keeps_the_sites_hook_and_doctor_reads_it(unstarted):
    pool, script = unstarted, unstarted.folder / "scripts" / "condor-prepare"
    hook = pool.script("a&b", 'echo "Site = $#"')
    site = "STARTER_JOB_HOOK_KEYWORD = SITE\nSITE_HOOK_PREPARE_JOB = {}\n".format(hook)
    pretend(pool, "9.0.17", site + "SITE_HOOK_PREPARE_JOB_ARGS = never given")
    settings = pool.setup()
    pool.configure("50-gpus", settings)
    assert pool.setup() == settings
    assert run([script], input="").stdout == "Site = 0\n"
    script.write_text(script.read_text().replace("prepare", "exit"))
    assert list(pool.doctor()) == ["hook_script"]
    pool.configure("50-gpus", settings.replace(str(script), GPUTALLY))
    assert list(pool.doctor()) == ["hook_script"]
    pretend(pool, "23.2.0", site)
    assert "prepare -- {}\n".format(hook) in pool.setup()


def test_with_no_default_keyword_jobs_keep_the_hooks_that_they_choose(unstarted):
    pretend(unstarted, "10.0.9", "LAB_HOOK_PREPARE_JOB = /bin/true")
    settings = unstarted.setup()
    assert "JOB_HOOK_KEYWORD" not in settings and "SUBMIT_ATTRS" in settings
    unstarted.configure("50-gpus", settings)
    assert list(unstarted.doctor()) == ["hook_optional"]


def test_where_gpus_go_by_number_cuda_must_count_them_as_we_do(unstarted):
    pretend(unstarted, "8.8.17", 'STARTER_JOB_ENVIRONMENT = "LAB=1"')
    settings = unstarted.setup()
    assert "ADD CUDA_DEVICE_ORDER" in settings and "STARTER_JOB_ENVIRONMENT =" not in settings
    unstarted.configure("50-gpus", settings)
    assert "CUDA_DEVICE_ORDER" in unstarted.doctor()["gpu_numbers"]
    unstarted.configure("50-gpus", settings.replace(" -by-index", ""))
    assert "-by-index" in unstarted.doctor()["gpu_numbers"]


@pytest.mark.parametrize("version", ["9.0.17", "23.2.0"])
def test_a_partitionable_slot_is_barred_until_each_sick_gpu_is_offline(unstarted, version):
    pretend(unstarted, version)
    unstarted.configure("50-gpus", unstarted.setup())
    cases = [("GPU-a1", None), ("GPU-a1", "GPU-a1"), ("GPU-a1,GPU-b2", "GPU-b2"),
             ("GPU-a1,GPU-b2", "GPU-b2, GPU-c3, GPU-a1"), ("CUDA1", "CUDA10")]
    ads = unstarted.folder / "ads"
    ad = 'MyType = "Machine"\nName = "slot{}"\nGPUTallyBarredGPUs = "{}"\nOfflineGPUs = {}\n\n'
    ads.write_text("".join(ad.format(i, barred, '"{}"'.format(offline) if offline else "undefined")
                           for i, (barred, offline) in enumerate(cases)))
    clause = unstarted.tool("condor_config_val", "GPUTALLY_BARRED").strip()
    assert unstarted.tool("condor_status", "-ads", ads, "-af", clause).split() == [
        "true", "false", "true", "false", "true"]


def test_setup_needs_no_pool_to_read(unstarted):
    pool = unstarted
    done = pool.daemon.cli("setup", "condor", env=dict(pool.env, CONDOR_CONFIG="/nonexistent"))
    assert "no account of the pool's own hooks" in done.stderr
    pool.configure("50-gpus", done.stdout)
    assert list(pool.doctor()) == ["hooks"]
    arguments = pool.tool("condor_config_val", "GPUTALLY_HOOK_PREPARE_JOB_ARGS")
    assert ("--alone" in arguments) == (pool.version >= (25, 11))


def test_setup_keeps_a_sites_rule_and_hooks_that_jobs_choose(unstarted):
    unstarted.configure("20-site", "CONDOR_VERSION = 25.14.1\nLAB_HOOK_PREPARE_JOB = /bin/true\n"
                                   'STARTER_ALLOW_JOB_PRE_AND_POST_CMD = Owner == "ada"')
    settings = unstarted.setup()
    assert "STARTER_DEFAULT_JOB_HOOK_KEYWORD = GPUTALLY" in settings and "--alone" not in settings
    assert settings.endswith(') || (Owner == "ada")\n')
    unstarted.configure("50-gpus", settings)
    assert unstarted.setup() == settings
