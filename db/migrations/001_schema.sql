-- What is tuned.

CREATE TABLE kernels (
    hash     text PRIMARY KEY,
    name     text NOT NULL,
    built_in boolean NOT NULL,
    files    jsonb NOT NULL  -- {file name: text}
);

CREATE TABLE problems (
    id      integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kernel  text NOT NULL,
    problem jsonb NOT NULL,
    UNIQUE (kernel, problem)
);

CREATE TABLE cells (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    problem_id integer NOT NULL REFERENCES problems,
    batch      integer NOT NULL CHECK (batch > 0),
    UNIQUE (problem_id, batch)
);

CREATE TABLE configs (
    id     integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    config jsonb NOT NULL UNIQUE
);

-- Where it is tuned.

CREATE TABLE environments (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    fingerprint  text NOT NULL UNIQUE,
    kernel       text NOT NULL,
    backend      text NOT NULL,
    device_model text NOT NULL,
    device_name  text NOT NULL,
    source_hash  text NOT NULL,
    simulated    boolean NOT NULL,
    details      jsonb NOT NULL,  -- the worker's whole description
    created_at   timestamptz NOT NULL DEFAULT now(),
    seen_at      timestamptz NOT NULL DEFAULT now()  -- when a job was last bound to it
);

CREATE TABLE workers (
    id              text PRIMARY KEY,
    host            text NOT NULL,
    pool            text NOT NULL DEFAULT '',
    key_name        text NOT NULL,
    software        text NOT NULL DEFAULT '',
    compile_slots   integer NOT NULL,
    state           text NOT NULL CHECK (state IN ('active', 'draining', 'gone')),
    drain_requested boolean NOT NULL DEFAULT false,
    joined_at       timestamptz NOT NULL DEFAULT now(),
    seen_at         timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE cards (
    id                integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host              text NOT NULL,
    uuid              text NOT NULL,
    worker_id         text REFERENCES workers,
    backend           text NOT NULL,
    device_model      text NOT NULL,
    device_name       text NOT NULL,
    driver            text NOT NULL DEFAULT '',
    simulated         boolean NOT NULL,
    state             text NOT NULL,  -- ready, waiting, quarantined, slow or offline
    reason            text,
    clock_mhz         real,  -- here and in trials, NULL is unknown
    temperature_c     real,
    power_w           real,
    throttle          text,
    trials_per_second real NOT NULL DEFAULT 0,
    seen_at           timestamptz NOT NULL DEFAULT now(),
    UNIQUE (host, uuid)
);

-- The work.

CREATE TABLE campaigns (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text NOT NULL,
    request_hash text NOT NULL,
    request      jsonb NOT NULL,  -- as submitted, without its jobs
    state        text NOT NULL DEFAULT 'running' CHECK (
        state IN ('running', 'paused', 'done', 'partial', 'cancelled', 'failed')),
    channel      text NOT NULL,
    priority     integer NOT NULL DEFAULT 1,
    device_model text,         -- NULL until a card takes it, unless one was asked for
    follow_until timestamptz,  -- an embedded campaign pauses when its command stops renewing this
    deadline     timestamptz,
    resumes      integer NOT NULL DEFAULT 0,  -- a change makes the coordinator load it afresh
    progress     jsonb NOT NULL DEFAULT '{}',
    message      text,
    release      integer,
    created_at   timestamptz NOT NULL DEFAULT now(),
    finished_at  timestamptz
);
CREATE INDEX ON campaigns (request_hash);
CREATE INDEX campaigns_running ON campaigns (id) WHERE state = 'running';

-- Best-so-far against time.
CREATE TABLE campaign_progress (
    campaign_id integer NOT NULL REFERENCES campaigns,
    seconds     real NOT NULL,
    speedup     real NOT NULL,
    binaries    integer NOT NULL,
    PRIMARY KEY (campaign_id, seconds)
);

-- One kernel of a campaign.
CREATE TABLE jobs (
    id             integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    campaign_id    integer NOT NULL REFERENCES campaigns,
    kernel         text NOT NULL,
    kernel_hash    text NOT NULL REFERENCES kernels,
    space          jsonb NOT NULL DEFAULT '{}',
    settings_hash  text NOT NULL,  -- seed, budget, strategy and space: equal work is reused
    environment_id integer REFERENCES environments,
    pinned         boolean NOT NULL DEFAULT false,  -- to that environment, until it is resumed
    UNIQUE (campaign_id, kernel)
);

CREATE TABLE job_cells (
    job_id  integer NOT NULL REFERENCES jobs,
    cell_id integer NOT NULL REFERENCES cells,
    uses    jsonb NOT NULL DEFAULT '[]',  -- [{"model", "tp", "layer", "count"}]
    failure text,                         -- why the cell ended without a winner
    recheck jsonb,                        -- {"verdict", "before_us", "after_us"}
    PRIMARY KEY (job_id, cell_id)
);

-- A task's id is its lease's fence: a result counts only while the state is 'leased'.
CREATE TABLE tasks (
    id          bigint PRIMARY KEY,
    job_id      integer NOT NULL REFERENCES jobs,
    card_id     integer NOT NULL REFERENCES cards,
    final       boolean NOT NULL,
    calibration boolean NOT NULL DEFAULT false,  -- compares cards; the search never sees it
    state       text NOT NULL CHECK (state IN ('leased', 'done', 'expired', 'returned')),
    leased_at   timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz
);
CREATE INDEX ON tasks (job_id);
CREATE INDEX tasks_leased ON tasks (card_id) WHERE state = 'leased';

-- The large table: wide columns first to avoid padding, and no foreign keys, whose checks would
-- cost more than the insert.
CREATE TABLE trials (
    task_id         bigint NOT NULL,
    ordinal         integer NOT NULL,
    job_id          integer NOT NULL,
    environment_id  integer NOT NULL,
    cell_id         integer NOT NULL,
    config_id       integer,           -- NULL: the vendor's library
    batch           integer NOT NULL,  -- differs from the cell's at the ragged size of a final
    time_us         real,              -- median of samples_us
    eager_us        real,
    error           real,              -- relative L2; NULL when the output was not checked
    compile_seconds real,
    registers       integer,
    spill_bytes     integer,
    local_bytes     integer,
    clock_mhz       real,
    temperature_c   real,
    power_w         real,
    other_processes smallint,
    final           boolean NOT NULL,
    disturbed       boolean NOT NULL DEFAULT false,
    status          text NOT NULL,
    throttle        text,
    message         text,
    samples_us      real[],
    PRIMARY KEY (task_id, ordinal)
);
CREATE INDEX ON trials (cell_id, environment_id);

-- A final's verdict on one cell. Its times all come from the trials of `task_id`.
CREATE TABLE decisions (
    id                integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id            integer NOT NULL REFERENCES jobs,
    cell_id           integer NOT NULL REFERENCES cells,
    environment_id    integer NOT NULL REFERENCES environments,
    task_id           bigint NOT NULL REFERENCES tasks,
    config_id         integer NOT NULL REFERENCES configs,
    origin            text NOT NULL CHECK (origin IN ('search', 'default', 'current', 'shipped')),
    time_us           real NOT NULL,
    low_us            real NOT NULL,
    high_us           real NOT NULL,
    error             real NOT NULL,
    eager_us          real,
    default_config_id integer REFERENCES configs,
    default_us        real,
    default_eager_us  real,
    shipped_us        real,
    current_us        real,  -- the entry that the current release held, timed again
    vendor_us         real,
    vendor_note       text,  -- why there is no vendor time
    ragged_batch      integer,
    specialisation    text NOT NULL,
    binaries          integer NOT NULL DEFAULT 1,
    notes             jsonb NOT NULL DEFAULT '{}',     -- from the runner's survey
    complete          boolean NOT NULL DEFAULT true,   -- false when the search was cut short
    reused            boolean NOT NULL DEFAULT false,  -- copied from an earlier job
    created_at        timestamptz NOT NULL DEFAULT now(),
    UNIQUE (job_id, cell_id, environment_id)
);
CREATE INDEX ON decisions (cell_id, environment_id);

-- What is published. Rows here are never changed, apart from a channel's pointer.

-- One row. It tells an export which files in its folder came from this database.
CREATE TABLE origin (id text NOT NULL);
INSERT INTO origin VALUES (md5(random()::text || clock_timestamp()::text));

CREATE TABLE releases (
    id           integer PRIMARY KEY,  -- the release's number, without gaps
    device_model text NOT NULL,
    channel      text NOT NULL,
    parent       integer REFERENCES releases,
    campaign_id  integer REFERENCES campaigns,  -- NULL for an import
    note         text NOT NULL DEFAULT '',
    simulated    boolean NOT NULL,
    created_at   timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE release_entries (
    release     integer NOT NULL REFERENCES releases,
    cell_id     integer NOT NULL REFERENCES cells,
    config_id   integer NOT NULL REFERENCES configs,
    decision_id integer REFERENCES decisions,  -- NULL: imported, never measured
    in_file     boolean NOT NULL DEFAULT true,  -- false: of another kernel source than its file
    PRIMARY KEY (release, cell_id)
);
CREATE INDEX ON release_entries (cell_id);

-- One file a problem. Two problems may want the same name, which export reports.
CREATE TABLE release_files (
    release    integer NOT NULL REFERENCES releases,
    problem_id integer NOT NULL REFERENCES problems,
    name       text NOT NULL,
    content    text NOT NULL,
    PRIMARY KEY (release, problem_id)
);

CREATE TABLE channels (
    device_model text NOT NULL,
    channel      text NOT NULL,
    release      integer NOT NULL REFERENCES releases,
    PRIMARY KEY (device_model, channel)
);

CREATE TABLE channel_changes (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    device_model text NOT NULL,
    channel      text NOT NULL,
    release      integer NOT NULL REFERENCES releases,
    action       text NOT NULL CHECK (action IN ('publish', 'import', 'rollback')),
    changed_at   timestamptz NOT NULL DEFAULT now()
);
