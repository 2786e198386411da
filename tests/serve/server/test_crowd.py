from serving import ServerCase
from soak import Crowd


class Soak(ServerCase):
    def test_clients_that_hang_up_at_random_change_no_answer(self):
        server = self.serve("--max-sequences", 12, "--keep-alive", 0.05)
        crowd = Crowd(server.port, cases=8)
        crowd.run(clients=32, go_on=lambda: crowd.answered < 32 or crowd.hung_up < 32)
        self.assertEqual(crowd.faults, [])
        server.await_running(0)
