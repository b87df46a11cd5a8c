PRAGMA user_version=1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE conversations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL, -- empty outside a thread
    place TEXT NOT NULL, -- JSON
    model TEXT,
    cursor TEXT, -- where the channel reads back from after a gap
    active_at INTEGER NOT NULL,
    UNIQUE (channel, chat, thread)
) STRICT;
INSERT INTO conversations VALUES(1,'slack','D0000000001','','"direct"','second',NULL,1798189162757);
INSERT INTO conversations VALUES(2,'slack','D0000000002','','"direct"',NULL,NULL,1798189163745);
CREATE TABLE seen (
    bot TEXT NOT NULL,
    chat TEXT NOT NULL,
    message TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (bot, chat, message)
) STRICT, WITHOUT ROWID;
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.315124',1798189162315);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.361524',1798189162366);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.383419',1798189162384);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.403675',1798189162405);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.409458',1798189162412);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.450520',1798189162453);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.510783',1798189162512);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.550583',1798189162551);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.586030',1798189162592);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.637032',1798189162640);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741524',1798189162744);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741584',1798189162746);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741613',1798189162746);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741647',1798189162746);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741676',1798189162746);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000001','1798189162.741708',1798189162757);
INSERT INTO seen VALUES('slack:UBOT0000000','D0000000002','1798189163.744232',1798189163745);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    urgent INTEGER NOT NULL,
    at INTEGER NOT NULL,
    sender TEXT NOT NULL, -- JSON
    input TEXT NOT NULL, -- JSON
    rounds INTEGER NOT NULL DEFAULT 0,
    replies INTEGER NOT NULL DEFAULT 0,
    in_doubt INTEGER NOT NULL DEFAULT 0,
    stopped INTEGER NOT NULL DEFAULT 0,
    recoveries INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO turns VALUES(10,1,0,1798189162640,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"message":{"text":"job000008x","attachments":[],"images":[]}}',1,1,0,0,0);
INSERT INTO turns VALUES(11,1,0,1798189162744,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"message":{"text":"a waiting question","attachments":[],"images":[]}}',0,0,0,0,0);
INSERT INTO turns VALUES(12,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"run":{"command":"echo from the queue"}}',0,0,0,0,0);
INSERT INTO turns VALUES(13,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":"usage"}',0,0,0,0,0);
INSERT INTO turns VALUES(14,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":"help"}',0,0,0,0,0);
INSERT INTO turns VALUES(15,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":{"model":{"name":null}}}',0,0,0,0,0);
INSERT INTO turns VALUES(16,1,0,1798189162757,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":{"decline":{"why":"`run` needs a command, as in `!run ls`."}}}',0,0,0,0,0);
CREATE TABLE history (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entry TEXT NOT NULL, -- JSON
    PRIMARY KEY (conversation, position)
) STRICT, WITHOUT ROWID;
INSERT INTO history VALUES(1,6,1798189162390,'{"summary":{"text":"What was said so far, in brief."}}');
INSERT INTO history VALUES(1,7,1798189162445,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000003x"}}');
INSERT INTO history VALUES(1,8,1798189162445,'{"assistant":{"text":"done job000003x"}}');
INSERT INTO history VALUES(1,9,1798189162468,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000004x"}}');
INSERT INTO history VALUES(1,10,1798189162468,'{"assistant":{"text":"Noting the lighthouse.","calls":[{"id":"call_7_0","name":"write_file","arguments":"{\"content\":\"high at noon\",\"path\":\"tides.txt\"}"}],"reasoning":{"origin":"chat:openai:a8e0ba954","data":{"calls":[{"extra_content":{"google":{"thought_signature":"sealed-call_7_0"}}}],"message":{"reasoning_content":"a thought"}}}}}');
INSERT INTO history VALUES(1,11,1798189162504,'{"tool":{"call_id":"call_7_0","text":"Wrote 12 bytes to tides.txt."}}');
INSERT INTO history VALUES(1,12,1798189162508,'{"assistant":{"text":"done job000004x"}}');
INSERT INTO history VALUES(1,13,1798189162521,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000005x"}}');
INSERT INTO history VALUES(1,14,1798189162521,'{"assistant":{"text":"","calls":[{"id":"call_9_0","name":"cron","arguments":"{\"action\":\"add\",\"at_seconds\":86400,\"message\":\"once\"}"}]}}');
INSERT INTO history VALUES(1,15,1798189162537,'{"tool":{"call_id":"call_9_0","text":"Added job_id 1: once, next 2026-12-26 08:59:22 UTC: \"once\""}}');
INSERT INTO history VALUES(1,16,1798189162541,'{"assistant":{"text":"done job000005x"}}');
INSERT INTO history VALUES(1,17,1798189162569,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000006x"}}');
INSERT INTO history VALUES(1,18,1798189162569,'{"assistant":{"text":"","calls":[{"id":"call_11_0","name":"cron","arguments":"{\"action\":\"add\",\"every_seconds\":86400,\"message\":\"repeating\"}"}]}}');
INSERT INTO history VALUES(1,19,1798189162572,'{"tool":{"call_id":"call_11_0","text":"Added job_id 2: every 86400 s, next 2026-12-26 08:59:22 UTC: \"repeating\""}}');
INSERT INTO history VALUES(1,20,1798189162581,'{"assistant":{"text":"done job000006x"}}');
INSERT INTO history VALUES(1,21,1798189162609,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000007x"}}');
INSERT INTO history VALUES(1,22,1798189162609,'{"assistant":{"text":"","calls":[{"id":"call_13_0","name":"cron","arguments":"{\"action\":\"add\",\"cron_expr\":\"0 9 29 2 *\",\"message\":\"by the calendar\"}"}]}}');
INSERT INTO history VALUES(1,23,1798189162612,'{"tool":{"call_id":"call_13_0","text":"Added job_id 3: at \"0 9 29 2 *\", next 2028-02-29 09:00:00 UTC: \"by the calendar\""}}');
INSERT INTO history VALUES(1,24,1798189162629,'{"assistant":{"text":"done job000007x"}}');
INSERT INTO history VALUES(1,25,1798189162655,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000008x"}}');
INSERT INTO history VALUES(1,26,1798189162655,'{"assistant":{"text":"","calls":[{"id":"call_15_0","name":"exec","arguments":"{\"command\":\"echo approved > proof\"}"}]}}');
INSERT INTO history VALUES(2,1,1798189163753,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000009x"}}');
INSERT INTO history VALUES(2,2,1798189163753,'{"assistant":{"text":"","calls":[{"id":"call_16_0","name":"send_file","arguments":"{\"path\":\"tides.txt\"}"}]}}');
INSERT INTO history VALUES(2,3,1798189163769,'{"tool":{"call_id":"call_16_0","text":"Sent tides.txt to the chat."}}');
INSERT INTO history VALUES(2,4,1798189163774,'{"assistant":{"text":"an unsent reply"}}');
CREATE TABLE approvals (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    token TEXT NOT NULL,
    plan TEXT NOT NULL, -- JSON
    prompt TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    decision TEXT -- JSON
) STRICT;
INSERT INTO approvals VALUES(10,'4Pf667OJvkurfrNWTg85','{"tool":"exec","args":{"command":"echo approved > proof","working_dir":null,"timeout":null}}',replace('**Approval needed.** `` rule permissions.rules[0] matched `echo approved > proof`. The owner wants to approve such calls. ``\n```\necho approved > proof\n```','\n',char(10)),1798189162726,4798189162726,NULL);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    sender TEXT NOT NULL,
    conversation TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL, -- JSON
    verdict TEXT NOT NULL,
    rule TEXT NOT NULL,
    approver TEXT,
    profile TEXT NOT NULL,
    outcome TEXT NOT NULL,
    open_turn INTEGER -- set until the call has its result
) STRICT;
INSERT INTO audit VALUES(1,1798189162479,'slack:U0000000001','slack:D0000000001','write_file','{"content":"high at noon","path":"tides.txt"}','allow','',NULL,'workspace-write','ok',NULL);
INSERT INTO audit VALUES(2,1798189162524,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","at_seconds":86400,"message":"once"}','allow','',NULL,'workspace-write','ok',NULL);
INSERT INTO audit VALUES(3,1798189162570,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","every_seconds":86400,"message":"repeating"}','allow','',NULL,'workspace-write','ok',NULL);
INSERT INTO audit VALUES(4,1798189162610,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","cron_expr":"0 9 29 2 *","message":"by the calendar"}','allow','',NULL,'workspace-write','ok',NULL);
INSERT INTO audit VALUES(5,1798189162725,'slack:U0000000001','slack:D0000000001','exec','{"command":"echo approved > proof"}','ask','permissions.rules[0]',NULL,'workspace-write','waiting for approval',10);
INSERT INTO audit VALUES(6,1798189163764,'slack:U0000000002','slack:D0000000002','send_file','{"path":"tides.txt"}','allow','',NULL,'workspace-write','ok',NULL);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL, -- makes a repeated send harmless where the platform allows
    slot TEXT,
    content TEXT NOT NULL, -- JSON
    file BLOB
) STRICT;
INSERT INTO outbox VALUES(2,2,'cuXNPuDPhu232NRYFo5E',NULL,'{"file":{"name":"tides.txt"}}',X'68696768206174206e6f6f6e');
INSERT INTO outbox VALUES(3,2,'q84u8XYImo3VZJrpkuxD','preview:17.1','{"text":{"markup":"an unsent reply","plain":"an unsent reply","tone":"answer"}}',NULL);
CREATE TABLE slots (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
) STRICT, WITHOUT ROWID;
INSERT INTO slots VALUES(1,'approval:4Pf667OJvkurfrNWTg85','1798189162.739832');
CREATE TABLE usage (
    day TEXT NOT NULL,
    sender TEXT NOT NULL, -- empty for the day's total
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, sender)
) STRICT, WITHOUT ROWID;
INSERT INTO usage VALUES('2026-12-25','',17249);
INSERT INTO usage VALUES('2026-12-25','slack:U0000000001',15290);
INSERT INTO usage VALUES('2026-12-25','slack:U0000000002',1959);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    message TEXT NOT NULL,
    repeat TEXT NOT NULL, -- JSON
    due_at INTEGER NOT NULL
) STRICT;
INSERT INTO jobs VALUES(1,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','once','"never"',4798275562536);
INSERT INTO jobs VALUES(2,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','repeating','{"every":{"seconds":86400}}',4798275562571);
INSERT INTO jobs VALUES(3,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','by the calendar','{"cron":{"expression":"0 9 29 2 *"}}',4835427600000);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('conversations',2);
INSERT INTO sqlite_sequence VALUES('turns',17);
INSERT INTO sqlite_sequence VALUES('jobs',3);
CREATE INDEX turns_in_order ON turns (conversation, urgent, id);
CREATE INDEX audit_open ON audit (open_turn) WHERE open_turn IS NOT NULL;
CREATE INDEX outbox_in_order ON outbox (conversation, id);
CREATE INDEX jobs_due ON jobs (due_at);
CREATE INDEX jobs_by_conversation ON jobs (conversation);
COMMIT;
