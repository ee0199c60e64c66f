CREATE SCHEMA hwmcp;
CREATE TABLE hwmcp.conductor (
    format integer NOT NULL,
    holder text,
    term bigint NOT NULL,
    ready bigint NOT NULL,
    expires timestamp with time zone NOT NULL,
    alive timestamp with time zone,
    revision bigint NOT NULL
);
CREATE TABLE hwmcp.facts (
    kind text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    revision bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE hwmcp.state (
    kind text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);
INSERT INTO hwmcp.conductor VALUES (1, NULL, 1, 1, '2026-12-31 22:15:39.302244+00', '2026-12-31 22:15:29.302244+00', 6);
INSERT INTO hwmcp.facts VALUES ('token', 'a42ba58ace056f83', '{"id": "a42ba58ace056f83", "name": "operator", "role": "operator", "grants": [{"categories": ["operate"], "devices": null, "tags": {}, "hours": null, "images": null}], "created_at": "2026-12-31T22:15:19.513+00:00", "sha256": "e13f3e34affe7ed3743f8567dd664342910f252de78ddd4fe9190edaec563e6e", "gateway": false}', 1, '2026-12-31 22:15:26.910722+00');
INSERT INTO hwmcp.facts VALUES ('token', '69fa526c10798b7f', '{"id": "69fa526c10798b7f", "name": "guest", "role": "viewer", "grants": [], "created_at": "2026-12-31T22:15:27.475+00:00", "sha256": "fd165036e1247051cc3321ad48be99100c739dc3a1fd6b7060c13bcf6d1d0d4a", "gateway": false}', 2, '2026-12-31 22:15:27.495509+00');
INSERT INTO hwmcp.facts VALUES ('revoked', '69fa526c10798b7f', '{}', 3, '2026-12-31 22:15:28.308497+00');
INSERT INTO hwmcp.facts VALUES ('event', '0b8f63efa056ed68-000000000000', '{"at": "2026-12-31T22:15:29.188+00:00", "kind": "run_requested", "device": null, "agent": "operator", "action_id": null, "data": {"run_id": "\u6eb6\u89e3-1", "status": "awaiting_approval", "plan_hash": "09d066735a8d363877b04df58d8db32a8786817ee4fb382b5079547928c4f465"}, "number": null, "seq": 10}', 4, '2026-12-31 22:15:29.193694+00');
INSERT INTO hwmcp.facts VALUES ('event', '0b8f63efa056ed68-000000000001', '{"at": "2026-12-31T22:15:29.405+00:00", "kind": "run_started", "device": null, "agent": "operator", "action_id": null, "data": {"run_id": "\u6eb6\u89e3-1", "status": "running"}, "number": null, "seq": 0}', 5, '2026-12-31 22:15:29.417983+00');
INSERT INTO hwmcp.facts VALUES ('run', '溶解-1', '{"run_id": "\u6eb6\u89e3-1", "experiment_id": "trial", "agent": "operator", "status": "succeeded", "rehearsal": false, "requested_at": "2026-12-31T22:15:29.188+00:00", "finished_at": "2026-12-31T22:15:29.565+00:00"}', 6, '2026-12-31 22:15:29.193694+00');
INSERT INTO hwmcp.facts VALUES ('event', '0b8f63efa056ed68-000000000002', '{"at": "2026-12-31T22:15:29.571+00:00", "kind": "run_finished", "device": null, "agent": "operator", "action_id": null, "data": {"run_id": "\u6eb6\u89e3-1", "status": "succeeded", "error": null, "still_on": [], "flag_count": 0}, "number": null, "seq": 0}', 6, '2026-12-31 22:15:29.598477+00');
INSERT INTO hwmcp.state VALUES ('listing', '"east"', '{"barcodes": [], "devices": [{"bindings": ["mcp", "cli", "sdk"], "files": {}, "summary": {"class": "liquid_dispenser", "holder": null, "location": "Bench 2", "name": "doser-01", "simulated": false, "state": "READY", "tags": {}, "type": "Doser"}, "words": "doser-01 doser doser liquid_dispenser example instruments bench 2 sn001 setpoint_c heater_on prime dispense purge temperature_c setpoint_c heater_on lid_closed primed dosing"}], "slots": []}');
INSERT INTO hwmcp.state VALUES ('action', '"\u6eb6\u89e3-1/1"', '{"bench": "east", "open": 0, "taken": true, "turn": "138ffb44"}');
ALTER TABLE ONLY hwmcp.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY hwmcp.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (kind, key);
CREATE INDEX facts_revision_idx ON hwmcp.facts USING btree (revision);
