PRAGMA user_version=2;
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
    active_at INTEGER NOT NULL, lease_holder INTEGER, lease_number INTEGER NOT NULL DEFAULT 0, reply_token TEXT, thread_read_to TEXT,
    UNIQUE (channel, chat, thread)
) STRICT;
INSERT INTO conversations VALUES(1,'slack','D0000000001','','"direct"','second',NULL,1798189162757,NULL,0,NULL,NULL);
INSERT INTO conversations VALUES(2,'slack','D0000000002','','"direct"',NULL,NULL,1798189163745,NULL,0,NULL,NULL);
INSERT INTO conversations VALUES(3,'telegram','5000000001','','"direct"',NULL,NULL,1798219901565,9099930973590181590,1,NULL,NULL);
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
INSERT INTO seen VALUES('telegram:7000000002','5000000001','100',1798219896617);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','102',1798219896782);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','104',1798219898786);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','106',1798219898919);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','108',1798219899010);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','110',1798219899089);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','112',1798219899998);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','114',1798219900075);
INSERT INTO seen VALUES('telegram:7000000002','5000000001','116',1798219901565);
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
, is_command INTEGER NOT NULL DEFAULT 0, job INTEGER, is_announced INTEGER NOT NULL DEFAULT 0, step INTEGER NOT NULL DEFAULT 0, is_restored INTEGER NOT NULL DEFAULT 0, tool_ms INTEGER NOT NULL DEFAULT 0, reply_token TEXT, message TEXT, may_be_silent INTEGER NOT NULL DEFAULT 0, reads_thread INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO turns VALUES(10,1,0,1798189162640,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"message":{"text":"job000008x","attachments":[],"images":[]}}',1,1,0,0,0,0,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(11,1,0,1798189162744,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"message":{"text":"a waiting question","attachments":[],"images":[]}}',0,0,0,0,0,0,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(12,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"run":{"command":"echo from the queue"}}',0,0,0,0,0,0,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(13,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":"usage"}',0,0,0,0,0,1,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(14,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":"help"}',0,0,0,0,0,1,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(15,1,0,1798189162746,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":{"model":{"name":null}}}',0,0,0,0,0,1,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(16,1,0,1798189162757,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','{"command":{"decline":{"why":"`run` needs a command, as in `!run ls`."}}}',0,0,0,0,0,1,NULL,0,0,0,0,NULL,NULL,0,0);
INSERT INTO turns VALUES(24,3,0,1798219899998,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}','{"message":{"text":"please zq00005x","attachments":[],"images":[]}}',1,1,0,0,0,0,NULL,0,2,0,0,NULL,'112',0,0);
INSERT INTO turns VALUES(25,3,0,1798219900075,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}','{"undo":{"action":"changes"}}',0,0,0,0,0,0,NULL,0,0,0,0,NULL,'114',0,0);
CREATE TABLE history (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    entry TEXT NOT NULL, turn INTEGER, -- JSON
    PRIMARY KEY (conversation, position)
) STRICT, WITHOUT ROWID;
INSERT INTO history VALUES(1,6,1798189162390,'{"summary":{"text":"What was said so far, in brief."}}',NULL);
INSERT INTO history VALUES(1,7,1798189162445,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000003x"}}',NULL);
INSERT INTO history VALUES(1,8,1798189162445,'{"assistant":{"text":"done job000003x"}}',NULL);
INSERT INTO history VALUES(1,9,1798189162468,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000004x"}}',NULL);
INSERT INTO history VALUES(1,10,1798189162468,'{"assistant":{"text":"Noting the lighthouse.","calls":[{"id":"call_7_0","name":"write_file","arguments":"{\"content\":\"high at noon\",\"path\":\"tides.txt\"}"}],"reasoning":{"origin":"chat:openai:a8e0ba954","data":{"calls":[{"extra_content":{"google":{"thought_signature":"sealed-call_7_0"}}}],"message":{"reasoning_content":"a thought"}}}}}',NULL);
INSERT INTO history VALUES(1,11,1798189162504,'{"tool":{"call_id":"call_7_0","text":"Wrote 12 bytes to tides.txt."}}',NULL);
INSERT INTO history VALUES(1,12,1798189162508,'{"assistant":{"text":"done job000004x"}}',NULL);
INSERT INTO history VALUES(1,13,1798189162521,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000005x"}}',NULL);
INSERT INTO history VALUES(1,14,1798189162521,'{"assistant":{"text":"","calls":[{"id":"call_9_0","name":"cron","arguments":"{\"action\":\"add\",\"at_seconds\":86400,\"message\":\"once\"}"}]}}',NULL);
INSERT INTO history VALUES(1,15,1798189162537,'{"tool":{"call_id":"call_9_0","text":"Added job_id 1: once, next 2026-12-26 08:59:22 UTC: \"once\""}}',NULL);
INSERT INTO history VALUES(1,16,1798189162541,'{"assistant":{"text":"done job000005x"}}',NULL);
INSERT INTO history VALUES(1,17,1798189162569,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000006x"}}',NULL);
INSERT INTO history VALUES(1,18,1798189162569,'{"assistant":{"text":"","calls":[{"id":"call_11_0","name":"cron","arguments":"{\"action\":\"add\",\"every_seconds\":86400,\"message\":\"repeating\"}"}]}}',NULL);
INSERT INTO history VALUES(1,19,1798189162572,'{"tool":{"call_id":"call_11_0","text":"Added job_id 2: every 86400 s, next 2026-12-26 08:59:22 UTC: \"repeating\""}}',NULL);
INSERT INTO history VALUES(1,20,1798189162581,'{"assistant":{"text":"done job000006x"}}',NULL);
INSERT INTO history VALUES(1,21,1798189162609,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000007x"}}',NULL);
INSERT INTO history VALUES(1,22,1798189162609,'{"assistant":{"text":"","calls":[{"id":"call_13_0","name":"cron","arguments":"{\"action\":\"add\",\"cron_expr\":\"0 9 29 2 *\",\"message\":\"by the calendar\"}"}]}}',NULL);
INSERT INTO history VALUES(1,23,1798189162612,'{"tool":{"call_id":"call_13_0","text":"Added job_id 3: at \"0 9 29 2 *\", next 2028-02-29 09:00:00 UTC: \"by the calendar\""}}',NULL);
INSERT INTO history VALUES(1,24,1798189162629,'{"assistant":{"text":"done job000007x"}}',NULL);
INSERT INTO history VALUES(1,25,1798189162655,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000008x"}}',NULL);
INSERT INTO history VALUES(1,26,1798189162655,'{"assistant":{"text":"","calls":[{"id":"call_15_0","name":"exec","arguments":"{\"command\":\"echo approved > proof\"}"}]}}',NULL);
INSERT INTO history VALUES(2,1,1798189163753,'{"user":{"text":"[Fri 2026-12-25 08:59 UTC] job000009x"}}',NULL);
INSERT INTO history VALUES(2,2,1798189163753,'{"assistant":{"text":"","calls":[{"id":"call_16_0","name":"send_file","arguments":"{\"path\":\"tides.txt\"}"}]}}',NULL);
INSERT INTO history VALUES(2,3,1798189163769,'{"tool":{"call_id":"call_16_0","text":"Sent tides.txt to the chat."}}',NULL);
INSERT INTO history VALUES(2,4,1798189163774,'{"assistant":{"text":"an unsent reply"}}',NULL);
INSERT INTO history VALUES(3,1,1798219896651,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00000x"}}',18);
INSERT INTO history VALUES(3,2,1798219896652,'{"assistant":{"text":"","calls":[{"id":"call_00000001","name":"exec","arguments":"{\"command\": \"echo low at dusk | tee ebb.txt\"}"}]}}',18);
INSERT INTO history VALUES(3,3,1798219896711,'{"tool":{"call_id":"call_00000001","text":"{\"exit_code\":0,\"stdout\":\"low at dusk\\n\",\"stderr\":\"\",\"duration_ms\":27,\"truncated\":false,\"timed_out\":false}"}}',18);
INSERT INTO history VALUES(3,4,1798219896740,'{"assistant":{"text":"done zq00000x"}}',18);
INSERT INTO history VALUES(3,5,1798219896842,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] the harbour closes at nine"}}',19);
INSERT INTO history VALUES(3,6,1798219896842,'{"assistant":{"text":"echo: [Fri 2026-12-25 17:31 UTC] the harbour closes at nine"}}',19);
INSERT INTO history VALUES(3,7,1798219898828,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00001x"}}',20);
INSERT INTO history VALUES(3,8,1798219898828,'{"assistant":{"text":"","calls":[{"id":"call_00000002","name":"cron","arguments":"{\"action\": \"add\", \"message\": \"watching\", \"every_seconds\": 86400, \"command\": \"cat ebb.txt\"}"}]}}',20);
INSERT INTO history VALUES(3,9,1798219898870,'{"tool":{"call_id":"call_00000002","text":"Added job_id 4: every 86400 s, next 2026-12-26 17:31:38 UTC, if \"cat ebb.txt\" prints or fails: \"watching\""}}',20);
INSERT INTO history VALUES(3,10,1798219898894,'{"assistant":{"text":"done zq00001x"}}',20);
INSERT INTO history VALUES(3,11,1798219898943,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00002x"}}',21);
INSERT INTO history VALUES(3,12,1798219898943,'{"assistant":{"text":"","calls":[{"id":"call_00000003","name":"cron","arguments":"{\"action\": \"add\", \"message\": \"in another zone\", \"cron_expr\": \"0 9 29 2 *\", \"timezone\": \"Asia/Tokyo\"}"}]}}',21);
INSERT INTO history VALUES(3,13,1798219898983,'{"tool":{"call_id":"call_00000003","text":"Added job_id 5: at \"0 9 29 2 *\" in Asia/Tokyo, next 2028-02-29 09:00:00 JST: \"in another zone\""}}',21);
INSERT INTO history VALUES(3,14,1798219898994,'{"assistant":{"text":"done zq00002x"}}',21);
INSERT INTO history VALUES(3,15,1798219899042,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00003x"}}',22);
INSERT INTO history VALUES(3,16,1798219899042,'{"assistant":{"text":"","calls":[{"id":"call_00000004","name":"cron","arguments":"{\"action\": \"add\", \"message\": \"on a date\", \"at\": \"2027-03-01T09:00\"}"}]}}',22);
INSERT INTO history VALUES(3,17,1798219899055,'{"tool":{"call_id":"call_00000004","text":"Added job_id 6: once, next 2027-03-01 09:00:00 UTC: \"on a date\""}}',22);
INSERT INTO history VALUES(3,18,1798219899078,'{"assistant":{"text":"done zq00003x"}}',22);
INSERT INTO history VALUES(3,19,1798219899121,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00004x"}}',23);
INSERT INTO history VALUES(3,20,1798219899122,'{"assistant":{"text":"","calls":[{"id":"call_00000005","name":"exec","arguments":"{\"command\": \"sleep 600\", \"background\": true}"}]}}',23);
INSERT INTO history VALUES(3,21,1798219899877,'{"tool":{"call_id":"call_00000005","text":"{\"output\":\"\",\"process_id\":1,\"status\":\"running\"}"}}',23);
INSERT INTO history VALUES(3,22,1798219899897,'{"assistant":{"text":"done zq00004x"}}',23);
INSERT INTO history VALUES(3,23,1798219900033,'{"user":{"text":"[Fri 2026-12-25 17:31 UTC] please zq00005x"}}',24);
INSERT INTO history VALUES(3,24,1798219900033,'{"assistant":{"text":"","calls":[{"id":"call_00000006","name":"write_file","arguments":"{\"path\": \"signed\", \"content\": \"approved later\"}"}]}}',24);
CREATE TABLE approvals (
    turn INTEGER PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    token TEXT NOT NULL,
    plan TEXT NOT NULL, -- JSON
    prompt TEXT NOT NULL,
    asked_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    decision TEXT -- JSON
) STRICT;
INSERT INTO approvals VALUES(10,'4Pf667OJvkurfrNWTg85','{"tool":"exec","args":{"command":"echo approved > proof","working_dir":null,"timeout":null}}',replace('**Approval needed.** `` rule permissions.rules[0] matched `echo approved > proof`. The owner wants to approve such calls. ``\n```\necho approved > proof\n```','\n',char(10)),1798189162726,4798275562536,NULL);
INSERT INTO approvals VALUES(24,'B5zSI8hCiKaHt6j3hR0J','{"tool":"write_file","args":{"path":"signed","content":"approved later"}}',replace('```\nwrite_file signed\n(14 bytes)\napproved later\n```','\n',char(10)),1798219900041,4798275562536,NULL);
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
, turn INTEGER, started INTEGER NOT NULL DEFAULT 0) STRICT;
INSERT INTO audit VALUES(1,1798189162479,'slack:U0000000001','slack:D0000000001','write_file','{"content":"high at noon","path":"tides.txt"}','allow','',NULL,'workspace-write','ok',NULL,NULL,0);
INSERT INTO audit VALUES(2,1798189162524,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","at_seconds":86400,"message":"once"}','allow','',NULL,'workspace-write','ok',NULL,NULL,0);
INSERT INTO audit VALUES(3,1798189162570,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","every_seconds":86400,"message":"repeating"}','allow','',NULL,'workspace-write','ok',NULL,NULL,0);
INSERT INTO audit VALUES(4,1798189162610,'slack:U0000000001','slack:D0000000001','cron','{"action":"add","cron_expr":"0 9 29 2 *","message":"by the calendar"}','allow','',NULL,'workspace-write','ok',NULL,NULL,0);
INSERT INTO audit VALUES(5,1798189162725,'slack:U0000000001','slack:D0000000001','exec','{"command":"echo approved > proof"}','ask','permissions.rules[0]',NULL,'workspace-write','waiting for approval',10,NULL,0);
INSERT INTO audit VALUES(6,1798189163764,'slack:U0000000002','slack:D0000000002','send_file','{"path":"tides.txt"}','allow','',NULL,'workspace-write','ok',NULL,NULL,0);
INSERT INTO audit VALUES(7,1798219896665,'telegram:5000000001','telegram:5000000001','exec','{"command":"echo low at dusk | tee ebb.txt"}','allow','',NULL,'workspace-write','exit 0',NULL,18,0);
INSERT INTO audit VALUES(8,1798219898855,'telegram:5000000001','telegram:5000000001','cron','{"action":"add","command":"cat ebb.txt","every_seconds":86400,"message":"watching"}','allow','',NULL,'workspace-write','ok',NULL,20,0);
INSERT INTO audit VALUES(9,1798219898949,'telegram:5000000001','telegram:5000000001','cron','{"action":"add","cron_expr":"0 9 29 2 *","message":"in another zone","timezone":"Asia/Tokyo"}','allow','',NULL,'workspace-write','ok',NULL,21,0);
INSERT INTO audit VALUES(10,1798219899049,'telegram:5000000001','telegram:5000000001','cron','{"action":"add","at":"2027-03-01T09:00","message":"on a date"}','allow','',NULL,'workspace-write','ok',NULL,22,0);
INSERT INTO audit VALUES(11,1798219899131,'telegram:5000000001','telegram:5000000001','exec','{"background":true,"command":"sleep 600"}','allow','',NULL,'workspace-write','ok',NULL,23,0);
INSERT INTO audit VALUES(12,1798219900038,'telegram:5000000001','telegram:5000000001','write_file','{"content":"approved later","path":"signed"}','ask','permissions.rules[0]',NULL,'workspace-write','waiting for approval',24,24,0);
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL, -- makes a repeated send harmless where the platform allows
    slot TEXT,
    content TEXT NOT NULL, reply_token TEXT, reply_to TEXT) STRICT;
INSERT INTO outbox VALUES(2,2,'cuXNPuDPhu232NRYFo5E',NULL,'{"file":{"name":"tides.txt"}}',NULL,NULL);
INSERT INTO outbox VALUES(3,2,'q84u8XYImo3VZJrpkuxD','preview:17.1','{"text":{"markup":"an unsent reply","plain":"an unsent reply","tone":"answer"}}',NULL,NULL);
CREATE TABLE slots (
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    name TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (conversation, name)
) STRICT, WITHOUT ROWID;
INSERT INTO slots VALUES(1,'approval:4Pf667OJvkurfrNWTg85','1798189162.739832');
INSERT INTO slots VALUES(3,'approval:B5zSI8hCiKaHt6j3hR0J','113');
CREATE TABLE usage (
    day TEXT NOT NULL,
    sender TEXT NOT NULL, -- empty for the day's total
    tokens INTEGER NOT NULL, cost REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (day, sender)
) STRICT, WITHOUT ROWID;
INSERT INTO usage VALUES('2026-12-25','',42787,0.0);
INSERT INTO usage VALUES('2026-12-25','slack:U0000000001',15290,0.0);
INSERT INTO usage VALUES('2026-12-25','slack:U0000000002',1959,0.0);
INSERT INTO usage VALUES('2026-12-25','telegram:5000000001',25538,0.0);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    message TEXT NOT NULL,
    repeat TEXT NOT NULL, -- JSON
    due_at INTEGER NOT NULL
, scheduled_at INTEGER NOT NULL DEFAULT 0, command TEXT, timezone TEXT) STRICT;
INSERT INTO jobs VALUES(1,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','once','"never"',4798275562536,0,NULL,NULL);
INSERT INTO jobs VALUES(2,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','repeating','{"every":{"seconds":86400}}',4798275562571,0,NULL,NULL);
INSERT INTO jobs VALUES(3,1,'{"platform":"slack","id":"U0000000001","username":null,"display_name":null}','by the calendar','{"cron":{"expression":"0 9 29 2 *"}}',4835427600000,0,NULL,NULL);
INSERT INTO jobs VALUES(4,3,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}','watching','{"every":{"seconds":86400}}',4798275562536,1798219898862,'cat ebb.txt',NULL);
INSERT INTO jobs VALUES(5,3,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}','in another zone','{"cron":{"expression":"0 9 29 2 *"}}',4798275562536,1798219898976,NULL,'Asia/Tokyo');
INSERT INTO jobs VALUES(6,3,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}','on a date','"on_date"',4798275562536,1798219899050,NULL,NULL);
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO facts VALUES('doubted_time',0);
INSERT INTO facts VALUES('format',2);
INSERT INTO facts VALUES('older_than_places',1);
INSERT INTO facts VALUES('trusted_time',1798219896586);
CREATE TABLE damaged_rows (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    description TEXT NOT NULL,
    content TEXT NOT NULL -- JSON: the row's columns as text
) STRICT;
CREATE TABLE file_chunks (
    key TEXT NOT NULL, -- of the outbox entry
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (key, position)
) STRICT;
INSERT INTO file_chunks VALUES('cuXNPuDPhu232NRYFo5E',0,0,X'68696768206174206e6f6f6e');
CREATE TABLE finished_turns (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    at INTEGER NOT NULL,
    finished_at INTEGER NOT NULL,
    sender TEXT NOT NULL -- JSON
) STRICT;
INSERT INTO finished_turns VALUES(18,3,1798219896618,1798219896741,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO finished_turns VALUES(19,3,1798219896783,1798219896842,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO finished_turns VALUES(20,3,1798219898786,1798219898895,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO finished_turns VALUES(21,3,1798219898920,1798219898994,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO finished_turns VALUES(22,3,1798219899010,1798219899079,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO finished_turns VALUES(23,3,1798219899089,1798219899897,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
CREATE TABLE model_requests (
    id INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    day TEXT NOT NULL,
    sender TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cost REAL -- none for a model without a price
) STRICT;
INSERT INTO model_requests VALUES(1,0,'2026-12-25','slack:U0000000001','unknown',15290,0,0,NULL);
INSERT INTO model_requests VALUES(2,0,'2026-12-25','slack:U0000000002','unknown',1959,0,0,NULL);
INSERT INTO model_requests VALUES(3,18,'2026-12-25','telegram:5000000001','openai/test',1780,0,11,NULL);
INSERT INTO model_requests VALUES(4,18,'2026-12-25','telegram:5000000001','openai/test',1871,0,4,NULL);
INSERT INTO model_requests VALUES(5,19,'2026-12-25','telegram:5000000001','openai/test',1903,0,15,NULL);
INSERT INTO model_requests VALUES(6,20,'2026-12-25','telegram:5000000001','openai/test',1944,0,11,NULL);
INSERT INTO model_requests VALUES(7,20,'2026-12-25','telegram:5000000001','openai/test',2046,0,4,NULL);
INSERT INTO model_requests VALUES(8,21,'2026-12-25','telegram:5000000001','openai/test',2075,0,11,NULL);
INSERT INTO model_requests VALUES(9,21,'2026-12-25','telegram:5000000001','openai/test',2177,0,4,NULL);
INSERT INTO model_requests VALUES(10,22,'2026-12-25','telegram:5000000001','openai/test',2207,0,11,NULL);
INSERT INTO model_requests VALUES(11,22,'2026-12-25','telegram:5000000001','openai/test',2291,0,4,NULL);
INSERT INTO model_requests VALUES(12,23,'2026-12-25','telegram:5000000001','openai/test',2321,0,11,NULL);
INSERT INTO model_requests VALUES(13,23,'2026-12-25','telegram:5000000001','openai/test',2396,0,4,NULL);
INSERT INTO model_requests VALUES(14,24,'2026-12-25','telegram:5000000001','openai/test',2426,0,11,NULL);
CREATE TABLE cap_warnings (
    day TEXT NOT NULL,
    subject TEXT NOT NULL,
    PRIMARY KEY (day, subject)
) STRICT, WITHOUT ROWID;
CREATE TABLE transcript (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- an open dashboard asks for what came after an id
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    turn INTEGER NOT NULL,
    at INTEGER NOT NULL,
    speaker TEXT, -- none for the bot
    text TEXT NOT NULL,
    kind TEXT NOT NULL DEFAULT 'words', -- entries.rs lists the others
    detail TEXT -- JSON, for a call
) STRICT;
INSERT INTO transcript VALUES(1,1,0,1798189162390,NULL,'What was said so far, in brief.','words',NULL);
INSERT INTO transcript VALUES(2,1,0,1798189162445,'someone','[Fri 2026-12-25 08:59 UTC] job000003x','words',NULL);
INSERT INTO transcript VALUES(3,1,0,1798189162445,NULL,'done job000003x','words',NULL);
INSERT INTO transcript VALUES(4,1,0,1798189162468,'someone','[Fri 2026-12-25 08:59 UTC] job000004x','words',NULL);
INSERT INTO transcript VALUES(5,1,0,1798189162468,NULL,'Noting the lighthouse.','words',NULL);
INSERT INTO transcript VALUES(6,1,0,1798189162508,NULL,'done job000004x','words',NULL);
INSERT INTO transcript VALUES(7,1,0,1798189162521,'someone','[Fri 2026-12-25 08:59 UTC] job000005x','words',NULL);
INSERT INTO transcript VALUES(8,1,0,1798189162541,NULL,'done job000005x','words',NULL);
INSERT INTO transcript VALUES(9,1,0,1798189162569,'someone','[Fri 2026-12-25 08:59 UTC] job000006x','words',NULL);
INSERT INTO transcript VALUES(10,1,0,1798189162581,NULL,'done job000006x','words',NULL);
INSERT INTO transcript VALUES(11,1,0,1798189162609,'someone','[Fri 2026-12-25 08:59 UTC] job000007x','words',NULL);
INSERT INTO transcript VALUES(12,1,0,1798189162629,NULL,'done job000007x','words',NULL);
INSERT INTO transcript VALUES(13,1,0,1798189162655,'someone','[Fri 2026-12-25 08:59 UTC] job000008x','words',NULL);
INSERT INTO transcript VALUES(14,2,0,1798189163753,'someone','[Fri 2026-12-25 08:59 UTC] job000009x','words',NULL);
INSERT INTO transcript VALUES(15,2,0,1798189163774,NULL,'an unsent reply','words',NULL);
INSERT INTO transcript VALUES(16,3,18,1798219896618,'user5000000001 (5000000001)','please zq00000x','words',NULL);
INSERT INTO transcript VALUES(17,3,18,1798219896712,NULL,'echo low at dusk | tee ebb.txt','call','{"tool":"exec","arguments":"","output":"low at dusk","outcome":"exit 0","may_write":true}');
INSERT INTO transcript VALUES(18,3,18,1798219896737,NULL,'done zq00000x','words',NULL);
INSERT INTO transcript VALUES(19,3,19,1798219896783,'user5000000001 (5000000001)','the harbour closes at nine','words',NULL);
INSERT INTO transcript VALUES(20,3,19,1798219896841,NULL,'echo: [Fri 2026-12-25 17:31 UTC] the harbour closes at nine','words',NULL);
INSERT INTO transcript VALUES(21,3,20,1798219898786,'user5000000001 (5000000001)','please zq00001x','words',NULL);
INSERT INTO transcript VALUES(22,3,20,1798219898870,NULL,'cat ebb.txt','call','{"tool":"cron","arguments":"action: add\nevery_seconds: 86400\nmessage: watching","output":"Added job_id 4: every 86400 s, next 2026-12-26 17:31:38 UTC, if \"cat ebb.txt\" prints or fails: \"watching\"","outcome":"ok","may_write":false}');
INSERT INTO transcript VALUES(23,3,20,1798219898889,NULL,'done zq00001x','words',NULL);
INSERT INTO transcript VALUES(24,3,21,1798219898920,'user5000000001 (5000000001)','please zq00002x','words',NULL);
INSERT INTO transcript VALUES(25,3,21,1798219898983,NULL,'in another zone','call','{"tool":"cron","arguments":"action: add\ncron_expr: 0 9 29 2 *\ntimezone: Asia/Tokyo","output":"Added job_id 5: at \"0 9 29 2 *\" in Asia/Tokyo, next 2028-02-29 09:00:00 JST: \"in another zone\"","outcome":"ok","may_write":false}');
INSERT INTO transcript VALUES(26,3,21,1798219898993,NULL,'done zq00002x','words',NULL);
INSERT INTO transcript VALUES(27,3,22,1798219899010,'user5000000001 (5000000001)','please zq00003x','words',NULL);
INSERT INTO transcript VALUES(28,3,22,1798219899055,NULL,'on a date','call','{"tool":"cron","arguments":"action: add\nat: 2027-03-01T09:00","output":"Added job_id 6: once, next 2027-03-01 09:00:00 UTC: \"on a date\"","outcome":"ok","may_write":false}');
INSERT INTO transcript VALUES(29,3,22,1798219899075,NULL,'done zq00003x','words',NULL);
INSERT INTO transcript VALUES(30,3,23,1798219899089,'user5000000001 (5000000001)','please zq00004x','words',NULL);
INSERT INTO transcript VALUES(31,3,23,1798219899877,NULL,'sleep 600','call','{"tool":"exec","arguments":"background: true","output":"{\"output\":\"\",\"process_id\":1,\"status\":\"running\"}","outcome":"ok","may_write":true}');
INSERT INTO transcript VALUES(32,3,23,1798219899896,NULL,'done zq00004x','words',NULL);
INSERT INTO transcript VALUES(33,3,24,1798219899998,'user5000000001 (5000000001)','please zq00005x','words',NULL);
INSERT INTO transcript VALUES(34,3,24,1798219900041,NULL,'The owner wants to approve such calls.','request',NULL);
CREATE TABLE processes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    creator TEXT NOT NULL, -- JSON
    holder INTEGER NOT NULL, -- the daemon that started it, as in lease_holder
    key TEXT NOT NULL UNIQUE,
    command TEXT NOT NULL,
    working_dir TEXT,
    chain INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ending TEXT, -- JSON; NULL while it runs
    ended_at INTEGER
) STRICT;
INSERT INTO processes VALUES(1,3,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}',9099930973590181590,'MilLUYPE4yM2v4Tw7nPs','sleep 600',NULL,1,1798219899148,NULL,NULL);
CREATE TABLE workspace_places (
    workspace TEXT PRIMARY KEY,
    worker TEXT NOT NULL,
    state TEXT NOT NULL -- JSON
) STRICT;
CREATE TABLE surveyed_workers (worker TEXT PRIMARY KEY) STRICT;
CREATE TABLE found_workspaces (
    workspace TEXT NOT NULL,
    worker TEXT NOT NULL,
    PRIMARY KEY (workspace, worker)
) STRICT;
CREATE TABLE sent_replies (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations ON DELETE CASCADE,
    key TEXT NOT NULL UNIQUE,
    content TEXT NOT NULL, -- JSON
    reply_token TEXT -- the conversation's, when the reply was sent
) STRICT;
CREATE TABLE usage_shares (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    sender TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    person TEXT, -- JSON: the sender with their name
    PRIMARY KEY (day, model, sender)
) STRICT, WITHOUT ROWID;
INSERT INTO usage_shares VALUES('2026-12-25','openai/test','telegram:5000000001',25538,0.0,'{"platform":"telegram","id":"5000000001","username":"user5000000001","display_name":"User 5000000001"}');
INSERT INTO usage_shares VALUES('2026-12-25','unknown','slack:U0000000001',15290,0.0,NULL);
INSERT INTO usage_shares VALUES('2026-12-25','unknown','slack:U0000000002',1959,0.0,NULL);
CREATE TABLE dashboard_secrets (
    hash TEXT PRIMARY KEY,
    is_code INTEGER NOT NULL,
    made_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO dashboard_secrets VALUES('14e447895bb6cffcf8aae32b3e76efb8e8a86a19ffb5395e8302dd4705d781ca',1,1798219899979,1798220499979);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('conversations',3);
INSERT INTO sqlite_sequence VALUES('turns',27);
INSERT INTO sqlite_sequence VALUES('jobs',6);
INSERT INTO sqlite_sequence VALUES('transcript',34);
INSERT INTO sqlite_sequence VALUES('processes',1);
CREATE INDEX turns_in_order ON turns (conversation, urgent, id);
CREATE INDEX audit_open ON audit (open_turn) WHERE open_turn IS NOT NULL;
CREATE INDEX outbox_in_order ON outbox (conversation, id);
CREATE INDEX jobs_due ON jobs (due_at);
CREATE INDEX jobs_by_conversation ON jobs (conversation);
CREATE INDEX jobs_by_scheduled_at ON jobs (scheduled_at);
CREATE INDEX finished_turns_in_order ON finished_turns (conversation, id);
CREATE INDEX model_requests_by_day ON model_requests (day);
CREATE INDEX usage_by_sender ON usage (sender, day);
CREATE INDEX transcript_in_order ON transcript (conversation, id);
CREATE INDEX processes_by_conversation ON processes (conversation);
CREATE INDEX processes_running ON processes (holder) WHERE ending IS NULL;
CREATE INDEX workspace_places_by_worker ON workspace_places (worker);
CREATE INDEX sent_replies_by_conversation ON sent_replies (conversation);
CREATE INDEX conversations_by_activity ON conversations (active_at, id);
CREATE INDEX transcript_by_people ON transcript (conversation, id) WHERE speaker IS NOT NULL;
COMMIT;
