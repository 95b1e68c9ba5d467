"""Where programs keep data that must not go back with the system."""

DATA_PLACES = {
    "/var/lib/postgresql": "PostgreSQL",
    "/var/lib/mysql": "MySQL or MariaDB",
    "/var/lib/mariadb": "MySQL or MariaDB",
    "/var/lib/mongodb": "MongoDB",
    "/var/lib/redis": "Redis",
    "/var/lib/valkey": "Valkey",
    "/var/lib/elasticsearch": "Elasticsearch",
    "/var/lib/influxdb": "InfluxDB",
    "/var/lib/prometheus": "Prometheus",
    "/var/lib/rabbitmq": "RabbitMQ",
    "/var/lib/etcd": "etcd",
    "/var/lib/ldap": "OpenLDAP",
    "/var/lib/gitea": "repositories",
    "/var/lib/forgejo": "repositories",
    "/var/lib/libvirt/images": "disk images",
    "/var/lib/vz/images": "disk images",
    **dict.fromkeys(
        ("/var/lib/lxc", "/var/lib/lxd", "/var/lib/incus", "/var/lib/machines"), "containers"
    ),
    "/var/mail": "mail",
    "/var/vmail": "mail",
    "/var/www": "web sites",
    "/srv": "served files",
}
"""A conversion gives each a dataset if it holds anything."""
ALL_DATA_PLACES = DATA_PLACES | {
    "/home": "home folders",
    "/root": "root's home folder",
    **dict.fromkeys(
        ("/var/lib/docker", "/var/lib/containerd", "/var/lib/containers"), "containers"
    ),
}
SYSTEM_FOLDERS = (
    "bin boot dev etc lib lib32 lib64 libx32 media opt proc run sbin snap sys tmp usr var".split()
)
"""Any other folder at the top of the root dataset is taken to hold data."""
