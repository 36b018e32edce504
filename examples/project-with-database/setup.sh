#!/bin/sh
# Makes the database. Services do not run during a set-up, so this starts the server for itself.
set -eu
sudo service postgresql start
sudo -u postgres createuser --createdb "$(id -un)"
createdb
psql --quiet --set ON_ERROR_STOP=1 --file schema.sql
sudo service postgresql stop
