SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.device_days (
    start_us bigint NOT NULL,
    device bigint NOT NULL,
    elapsed_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    gap_us bigint NOT NULL,
    held_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    job_busy_us bigint NOT NULL,
    outsider_busy_us bigint NOT NULL,
    unattributed_busy_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL
);
CREATE TABLE public.device_hours (
    start_us bigint NOT NULL,
    device bigint NOT NULL,
    elapsed_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    gap_us bigint NOT NULL,
    held_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    job_busy_us bigint NOT NULL,
    outsider_busy_us bigint NOT NULL,
    unattributed_busy_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.device_minutes (
    start_us bigint NOT NULL,
    device bigint NOT NULL,
    elapsed_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    gap_us bigint NOT NULL,
    held_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    job_busy_us bigint NOT NULL,
    outsider_busy_us bigint NOT NULL,
    unattributed_busy_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.device_weeks (
    start_us bigint NOT NULL,
    device bigint NOT NULL,
    elapsed_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    gap_us bigint NOT NULL,
    held_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    job_busy_us bigint NOT NULL,
    outsider_busy_us bigint NOT NULL,
    unattributed_busy_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL
);
CREATE TABLE public.devices (
    key bigint NOT NULL,
    uuid text,
    name text,
    gpu_index bigint,
    minor bigint,
    memory_total_bytes bigint,
    power_limit_mw bigint,
    present bigint NOT NULL,
    parent_uuid text,
    instance bigint,
    partitioned bigint NOT NULL,
    ailments bigint NOT NULL,
    corrected_errors bigint,
    uncorrected_errors bigint,
    accepted_errors bigint NOT NULL,
    remapped_rows bigint,
    xids bigint NOT NULL,
    last_xid bigint,
    last_xid_us bigint,
    withdrawn_us bigint,
    withdrawn_reason text,
    settled_book_us bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.forgotten (
    pseudonym text NOT NULL,
    user_name text NOT NULL,
    before_us bigint NOT NULL
);
CREATE TABLE public.gputally_format (
    version bigint NOT NULL
);
CREATE TABLE public.incidents (
    job bigint NOT NULL,
    at_us bigint NOT NULL,
    device bigint NOT NULL,
    kind bigint NOT NULL,
    number bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.job_gpus (
    job bigint NOT NULL,
    device bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    peak_memory_bytes bigint,
    held bigint NOT NULL,
    seen bigint NOT NULL,
    throttle_checks bigint NOT NULL,
    throttled bigint NOT NULL,
    throttle_causes bigint NOT NULL,
    rhythm_book_us bigint NOT NULL,
    idle_us bigint NOT NULL,
    idle_cpu_us bigint NOT NULL,
    pauses bigint NOT NULL,
    paused_us bigint NOT NULL,
    profiled_us bigint NOT NULL,
    sm_busy_us bigint NOT NULL,
    tensor_busy_us bigint NOT NULL,
    brief_processes bigint NOT NULL,
    utilization_series text NOT NULL,
    power_series text NOT NULL,
    memory_series text NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.job_hours (
    job bigint NOT NULL,
    start_us bigint NOT NULL,
    device bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.job_minutes (
    start_us bigint NOT NULL,
    job bigint NOT NULL,
    device bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    change bigint NOT NULL
);
CREATE TABLE public.jobs (
    key bigint NOT NULL,
    scheduler text NOT NULL,
    scope text,
    id text NOT NULL,
    alias text,
    run text,
    uid bigint,
    user_name text,
    name text,
    account text,
    partition_name text,
    qos text,
    slot text,
    nodes bigint,
    cpus bigint,
    start_us bigint NOT NULL,
    end_us bigint,
    final bigint NOT NULL,
    verdict text NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL,
    advice text,
    cpu_us bigint,
    cpu_measured_us bigint NOT NULL,
    cpu_idle_us bigint NOT NULL,
    cpu_series text NOT NULL,
    start_book_us bigint NOT NULL,
    end_book_us bigint,
    cpu_book_us bigint NOT NULL,
    cpu_counter_us bigint,
    cores double precision NOT NULL,
    pid bigint,
    pid_start_us bigint,
    announced_book_us bigint,
    holds_where_seen bigint NOT NULL,
    leased bigint NOT NULL,
    asker bigint,
    asker_start_us bigint,
    heir bigint,
    heir_start_us bigint,
    expires_book_us bigint,
    unsure bigint NOT NULL,
    other_gpus text,
    part_of bigint,
    change bigint NOT NULL
);
CREATE TABLE public.ledger (
    id text NOT NULL,
    change bigint NOT NULL,
    boot_id text,
    base_us bigint,
    book_us bigint,
    wall_us bigint,
    rules bigint,
    last_job bigint,
    posted_fact bigint,
    born_us bigint,
    booked_us bigint,
    minutes_since_us bigint,
    minutes_whole_us bigint,
    hours_since_us bigint
);
CREATE TABLE public.ledgers (
    key bigint NOT NULL,
    id text NOT NULL,
    node text NOT NULL,
    address text NOT NULL,
    live bigint NOT NULL,
    bookmark text NOT NULL,
    booked_us bigint NOT NULL,
    pulled_us bigint NOT NULL,
    gap_from_us bigint
);
CREATE TABLE public.user_days (
    start_us bigint NOT NULL,
    user_name text NOT NULL,
    account text NOT NULL,
    outsider bigint NOT NULL,
    ended bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL
);
CREATE TABLE public.user_hours (
    start_us bigint NOT NULL,
    user_name text NOT NULL,
    account text NOT NULL,
    outsider bigint NOT NULL,
    ended bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL
);
CREATE TABLE public.user_minutes (
    start_us bigint NOT NULL,
    user_name text NOT NULL,
    account text NOT NULL,
    outsider bigint NOT NULL,
    ended bigint NOT NULL,
    allocated_us bigint NOT NULL,
    covered_us bigint NOT NULL,
    busy_us bigint NOT NULL,
    unheld_busy_us bigint NOT NULL,
    shared_us bigint NOT NULL,
    sampled_us bigint NOT NULL,
    unsplit_us bigint NOT NULL,
    metered_us bigint NOT NULL,
    energy_mj bigint NOT NULL
);
INSERT INTO public.device_days VALUES (1798588800000000, 4294967297, 11986049, 11986038, 11, 8049604, 4815008, 4798187, 0, 16821, 8384941, 1943097);
INSERT INTO public.device_days VALUES (1798588800000000, 8589934593, 11918404, 11918393, 11, 8163577, 2418337, 2405036, 0, 13301, 8465503, 1227930);
INSERT INTO public.device_days VALUES (1798588800000000, 4294967298, 14486047, 14486040, 7, 14025972, 1676670, 1606583, 0, 70087, 14439975, 1346399);
INSERT INTO public.device_days VALUES (1798588800000000, 8589934594, 14585067, 14585061, 6, 14102415, 0, 0, 0, 0, 14480133, 868808);
INSERT INTO public.device_hours VALUES (1798628400000000, 8589934593, 11918404, 11918393, 11, 8163577, 2418337, 2405036, 0, 13301, 8465503, 1227930, 13);
INSERT INTO public.device_hours VALUES (1798628400000000, 4294967297, 11986049, 11986038, 11, 8049604, 4815008, 4798187, 0, 16821, 8384941, 1943097, 13);
INSERT INTO public.device_hours VALUES (1798628400000000, 4294967298, 14486047, 14486040, 7, 14025972, 1676670, 1606583, 0, 70087, 14439975, 1346399, 15);
INSERT INTO public.device_hours VALUES (1798628400000000, 8589934594, 14585067, 14585061, 6, 14102415, 0, 0, 0, 0, 14480133, 868808, 15);
INSERT INTO public.device_minutes VALUES (1798630200000000, 8589934593, 11918404, 11918393, 11, 8163577, 2418337, 2405036, 0, 13301, 8465503, 1227930, 13);
INSERT INTO public.device_minutes VALUES (1798630200000000, 4294967297, 11986049, 11986038, 11, 8049604, 4815008, 4798187, 0, 16821, 8384941, 1943097, 13);
INSERT INTO public.device_minutes VALUES (1798630200000000, 4294967298, 14486047, 14486040, 7, 14025972, 1676670, 1606583, 0, 70087, 14439975, 1346399, 15);
INSERT INTO public.device_minutes VALUES (1798630200000000, 8589934594, 14585067, 14585061, 6, 14102415, 0, 0, 0, 0, 14480133, 868808, 15);
INSERT INTO public.device_weeks VALUES (1798070400000000, 4294967297, 11986049, 11986038, 11, 8049604, 4815008, 4798187, 0, 16821, 8384941, 1943097);
INSERT INTO public.device_weeks VALUES (1798070400000000, 8589934593, 11918404, 11918393, 11, 8163577, 2418337, 2405036, 0, 13301, 8465503, 1227930);
INSERT INTO public.device_weeks VALUES (1798070400000000, 4294967298, 14486047, 14486040, 7, 14025972, 1676670, 1606583, 0, 70087, 14439975, 1346399);
INSERT INTO public.device_weeks VALUES (1798070400000000, 8589934594, 14585067, 14585061, 6, 14102415, 0, 0, 0, 0, 14480133, 868808);
INSERT INTO public.devices VALUES (4294967297, 'GPU-ed730fb9-8873-6eae-3c6e-999fd710737e', 'NVIDIA A100-SXM4-80GB (simulated)', 0, 0, 85899345920, 400000, 1, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, 1798630236313980, 10);
INSERT INTO public.devices VALUES (8589934593, 'GPU-0b468941-a0a1-acae-ba96-fc0cc1f38ee1', 'NVIDIA A100-SXM4-80GB (simulated)', 0, 0, 85899345920, 400000, 1, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, 1798630236381626, 10);
INSERT INTO public.devices VALUES (4294967298, 'GPU-34d3ecb7-dd9c-ffc6-67a9-13602d502c30', 'NVIDIA A100-SXM4-80GB (simulated)', 1, 1, 85899345920, 400000, 1, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, 1798630236313988, 14);
INSERT INTO public.devices VALUES (8589934594, 'GPU-8e8c1901-cff5-8cf0-a468-a9b2b9d24400', 'NVIDIA A100-SXM4-80GB (simulated)', 1, 1, 85899345920, 400000, 1, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, 1798630236381634, 14);
INSERT INTO public.gputally_format VALUES (1);
INSERT INTO public.job_gpus VALUES (4294967298, 4294967298, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558, 2147483648, 1, 1, 1, 0, 0, 1798630250746921, 11946910, 0, 0, 0, 0, 0, 0, 0, '250:80,80,80,80,80,80,80,68,15,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0@10', '250:144,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,146,90,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60@10', '250:0@98,546,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048,2048@10', 15);
INSERT INTO public.job_gpus VALUES (8589934593, 8589934593, 8163577, 8163577, 2405036, 0, 0, 0, 0, 8163577, 1209323, 8589934592, 1, 1, 1, 0, 0, 1798630244841255, 41232, 0, 0, 0, 0, 0, 0, 0, '250:30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,30,27,8@65', '250:148,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,151,149,142,142,142,142,142,142,142,142,142,142@65', '250:0@95,0,8020,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192@65', 11);
INSERT INTO public.job_gpus VALUES (8589934594, 8589934594, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146, 1073741824, 1, 1, 0, 0, 0, 1798630250852753, 14102415, 0, 0, 0, 0, 0, 0, 0, '250:0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0@41', '250:60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60@41', '250:0@98,274,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024,1024@41', 15);
INSERT INTO public.job_gpus VALUES (4294967297, 4294967297, 8049604, 8049604, 4798187, 0, 0, 0, 0, 8049604, 1922325, 8589934592, 1, 1, 1, 0, 0, 1798630244695264, 0, 0, 0, 0, 0, 0, 0, 0, '250:60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,60,57,9@20', '250:234,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,242,239,232,232,232,232,232,232,232,232,232,232@20', '250:0@95,0,7926,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192,8192@20', 11);
INSERT INTO public.job_hours VALUES (4294967297, 1798628400000000, 4294967297, 8049604, 8049604, 4798187, 0, 0, 0, 0, 8049604, 1922325, 11);
INSERT INTO public.job_hours VALUES (8589934593, 1798628400000000, 8589934593, 8163577, 8163577, 2405036, 0, 0, 0, 0, 8163577, 1209323, 11);
INSERT INTO public.job_hours VALUES (4294967298, 1798628400000000, 4294967298, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558, 15);
INSERT INTO public.job_hours VALUES (8589934594, 1798628400000000, 8589934594, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146, 15);
INSERT INTO public.job_minutes VALUES (1798630200000000, 4294967297, 4294967297, 8049604, 8049604, 4798187, 0, 0, 0, 0, 8049604, 1922325, 11);
INSERT INTO public.job_minutes VALUES (1798630200000000, 8589934593, 8589934593, 8163577, 8163577, 2405036, 0, 0, 0, 0, 8163577, 1209323, 11);
INSERT INTO public.job_minutes VALUES (1798630200000000, 4294967298, 4294967298, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558, 15);
INSERT INTO public.job_minutes VALUES (1798630200000000, 8589934594, 8589934594, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146, 15);
INSERT INTO public.jobs VALUES (4294967297, 'generic', 'c', 'both', NULL, NULL, 1, 'daemon', NULL, 'lab', NULL, NULL, NULL, NULL, NULL, 1798630236645660, 1798630244695264, 1, 'too_short', 8049604, 8049604, 4798187, 0, 0, 0, 0, 8049604, 1922325, 'It ran for less than 30s, which is too short to judge.', 10000, 8049604, 8049604, '250:0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,2,0,0,0@20', 1798630236645660, 1798630244695264, 1798630244695264, 10000, 0, 30186, 27804040000, 1798630236645660, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, 8589934593, 11);
INSERT INTO public.jobs VALUES (4294967298, 'generic', NULL, 'ends-idle', NULL, NULL, 65534, 'nobody', NULL, 'other', NULL, NULL, NULL, NULL, NULL, 1798630236720949, 1798630250746921, 1, 'too_short', 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558, 'It ran for less than 30s, which is too short to judge.', 0, 14025972, 14025972, '250:0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0@10', 1798630236720949, 1798630250746921, 1798630250746921, 0, 0, 30191, 27804110000, 1798630236720949, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, 15);
INSERT INTO public.jobs VALUES (8589934594, 'generic', NULL, 'unused', NULL, NULL, 1, 'daemon', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1798630236750338, 1798630250852753, 1, 'too_short', 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146, 'It ran for less than 30s, which is too short to judge.', 0, 14102415, 14102415, '250:0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0@41', 1798630236750338, 1798630250852753, 1798630250852753, 0, 0, 30201, 27804150000, 1798630236750338, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, 15);
INSERT INTO public.jobs VALUES (8589934593, 'generic', 'c', 'both', NULL, NULL, 1, 'daemon', NULL, 'lab', NULL, NULL, NULL, NULL, NULL, 1798630236677678, 1798630244841255, 1, 'too_short', 8163577, 8163577, 2405036, 0, 0, 0, 0, 8163577, 1209323, 'It ran for less than 30s, which is too short to judge.', 0, 8163577, 8163577, '250:0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0@65', 1798630236677678, 1798630244841255, 1798630244841255, 0, 0, 30189, 27804070000, 1798630236677678, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, 11);
INSERT INTO public.ledger VALUES ('f87b67d6dba7c5ef73d2d8883d9e2f6e', 13, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1797418800000000, NULL, NULL);
INSERT INTO public.ledgers VALUES (1, '23f7e77c790ff2e46783d5f66929548d', 'n1', '127.0.0.1:39855', 1, '1798630236314264 15 15', 1798630250800035, 1798630251197869, NULL);
INSERT INTO public.ledgers VALUES (2, 'd71a04be1e06b84b14a16e268ac53208', 'n2', '127.0.0.1:35969', 1, '1798630236381867 15 15', 1798630250966701, 1798630251470480, NULL);
INSERT INTO public.user_days VALUES (1798588800000000, 'daemon', 'lab', 0, 1, 16213181, 16213181, 7203223, 0, 0, 0, 0, 16213181, 3131648);
INSERT INTO public.user_days VALUES (1798588800000000, 'nobody', 'other', 0, 1, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558);
INSERT INTO public.user_days VALUES (1798588800000000, 'daemon', '', 0, 1, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146);
INSERT INTO public.user_hours VALUES (1798628400000000, 'daemon', 'lab', 0, 1, 16213181, 16213181, 7203223, 0, 0, 0, 0, 16213181, 3131648);
INSERT INTO public.user_hours VALUES (1798628400000000, 'nobody', 'other', 0, 1, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558);
INSERT INTO public.user_hours VALUES (1798628400000000, 'daemon', '', 0, 1, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146);
INSERT INTO public.user_minutes VALUES (1798630200000000, 'daemon', 'lab', 0, 1, 16213181, 16213181, 7203223, 0, 0, 0, 0, 16213181, 3131648);
INSERT INTO public.user_minutes VALUES (1798630200000000, 'nobody', 'other', 0, 1, 14025972, 14025972, 1606583, 0, 0, 0, 0, 14025972, 1321558);
INSERT INTO public.user_minutes VALUES (1798630200000000, 'daemon', '', 0, 1, 14102415, 14102415, 0, 0, 0, 0, 0, 14102415, 846146);
ALTER TABLE ONLY public.device_days
    ADD CONSTRAINT device_days_pkey PRIMARY KEY (start_us, device);
ALTER TABLE ONLY public.device_hours
    ADD CONSTRAINT device_hours_pkey PRIMARY KEY (start_us, device);
ALTER TABLE ONLY public.device_minutes
    ADD CONSTRAINT device_minutes_pkey PRIMARY KEY (start_us, device);
ALTER TABLE ONLY public.device_weeks
    ADD CONSTRAINT device_weeks_pkey PRIMARY KEY (start_us, device);
ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.forgotten
    ADD CONSTRAINT forgotten_pkey PRIMARY KEY (pseudonym);
ALTER TABLE ONLY public.incidents
    ADD CONSTRAINT incidents_pkey PRIMARY KEY (job, at_us, device, kind, number);
ALTER TABLE ONLY public.job_gpus
    ADD CONSTRAINT job_gpus_pkey PRIMARY KEY (job, device);
ALTER TABLE ONLY public.job_hours
    ADD CONSTRAINT job_hours_pkey PRIMARY KEY (job, start_us, device);
ALTER TABLE ONLY public.job_minutes
    ADD CONSTRAINT job_minutes_pkey PRIMARY KEY (start_us, job, device);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.ledgers
    ADD CONSTRAINT ledgers_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.user_days
    ADD CONSTRAINT user_days_pkey PRIMARY KEY (start_us, user_name, account, outsider);
ALTER TABLE ONLY public.user_hours
    ADD CONSTRAINT user_hours_pkey PRIMARY KEY (start_us, user_name, account, outsider);
ALTER TABLE ONLY public.user_minutes
    ADD CONSTRAINT user_minutes_pkey PRIMARY KEY (start_us, user_name, account, outsider);
CREATE INDEX devices_present ON public.devices USING btree (key) WHERE (present = 1);
CREATE INDEX jobs_by_alias ON public.jobs USING btree (alias) WHERE (alias IS NOT NULL);
CREATE INDEX jobs_by_end ON public.jobs USING btree (end_us, start_us);
CREATE INDEX jobs_by_id ON public.jobs USING btree (id);
CREATE INDEX jobs_by_start ON public.jobs USING btree (start_us, key, end_us, verdict, nodes, part_of, scheduler);
CREATE INDEX jobs_by_user ON public.jobs USING btree (user_name, start_us, key, end_us);
CREATE INDEX jobs_by_whole ON public.jobs USING btree (part_of) WHERE (part_of IS NOT NULL);
CREATE INDEX jobs_open ON public.jobs USING btree (start_us, key) WHERE (final = 0);
CREATE INDEX ledgers_by_id ON public.ledgers USING btree (id);
CREATE INDEX ledgers_by_node ON public.ledgers USING btree (node);
