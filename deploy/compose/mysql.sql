CREATE USER demo IDENTIFIED BY 'demo-only';

-- All that poolwatch needs to watch a server.
GRANT PROCESS ON *.* TO demo;
GRANT SELECT ON performance_schema.* TO demo;

-- The demo's own scratch database.
GRANT ALL ON `poolwatch\_demo\_%`.* TO demo;
