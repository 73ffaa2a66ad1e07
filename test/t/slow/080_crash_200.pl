# Many crashes under load.  PG_TOPICS_SEED changes the clients' random choices.
use strict;
use warnings;

use Test::More;
use TopicsCrash qw(crash_rounds);

crash_rounds(200);
done_testing();
