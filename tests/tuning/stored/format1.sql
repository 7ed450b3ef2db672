BEGIN TRANSACTION;
CREATE TABLE trials (
    key TEXT PRIMARY KEY, status TEXT NOT NULL, cost REAL, spread_ms REAL, message TEXT NOT NULL,
    timeout REAL NOT NULL, kernel TEXT NOT NULL, config TEXT NOT NULL, device TEXT NOT NULL,
    ended TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
INSERT INTO "trials" VALUES('first','ok',1.5,0.01,'',30.0,'k','{"TILE": 8}','Test GPU','2027-01-04 13:09:25');
INSERT INTO "trials" VALUES('second','fault',NULL,NULL,'wrote y[9]',30.0,'k','{"TILE": 16}','Test GPU','2027-01-04 13:09:25');
COMMIT;
PRAGMA user_version = 1;
